"""Plans, states and outcomes for a terminal. Much of their text comes from the broker, so control codes are removed."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timezone
from typing import Any

from farwatch.edge.errors import InputError
from farwatch.tools.fleet.file import Fleet
from farwatch.tools.fleet.planning import DevicePlan, plan_device
from farwatch.tools.fleet.rollout import DeviceOutcome, listed
from farwatch.tools.fleet.survey import DeviceView
from farwatch.tools.terminal import print_table, printable

_ACTIONS = {"none": "up to date", "wait": "sent, not yet confirmed", "send": "to send", "blocked": "needs --force"}
_DRIFTS = {"none": "none", "wait": "pending", "send": "differs", "blocked": "rolled back"}
_LONGEST_VALUE = 100


def plan_fields(planned: DevicePlan) -> dict[str, Any]:
    fields = {"device": planned.device, "action": planned.action, "reason": planned.reason}
    return fields | {"changes": [change._asdict() for change in planned.changes], "warnings": planned.warnings}


def print_plans(plans: Sequence[DevicePlan]) -> None:
    """Devices that change alike share a paragraph."""
    paragraphs = defaultdict[tuple[str, ...], list[str]](list)
    for planned in plans:
        lines = [f"  warning: {warning}" for warning in planned.warnings]
        for key, old, new, layer in planned.changes:
            lines.append(f"  {key}: {_shown(new) if old == new else f'{_shown(old)} -> {_shown(new)}'}  ({layer})")
        heading = ": ".join(filter(None, (_ACTIONS[planned.action], planned.reason)))
        paragraphs[(heading, *lines)].append(planned.device)
    for (heading, *lines), names in paragraphs.items():
        print(*map(printable, [f"{listed(names)}: {heading}", *lines]), "", sep="\n")
    print(_tally(_ACTIONS[planned.action] for planned in plans))


def status_fields(fleet: Fleet, view: DeviceView) -> dict[str, Any]:
    device = fleet.devices[view.id]
    try:
        planned = plan_device(fleet, device.id, view)
    except InputError:  # one device's own file must not hide the others; `plan` names the key
        planned = DevicePlan(device.id, "send", (), ())
    report, last = view.report, view.confirmed and view.confirmed.document
    health = None if view.availability == "offline" else view.health  # its last word is no longer true
    in_sync = planned.action == "send" and report is not None and report.hash == device.hash and not report.trial
    return {
        "device": device.id,
        "availability": view.availability or "never seen",
        "health": health and health.state,
        "health_reason": health and health.reason,
        "asleep_until": health and _iso(health.asleep_until),
        "armed": view.health and view.health.armed,
        "disarmed_until": view.health and _iso(view.health.disarmed_until),
        "last_heard": view.health and _iso(view.health.time),
        "clock_trusted": view.health and view.health.time_trusted,
        "version": view.version,
        "upgrade": view.progress and view.progress.model_dump(include={"phase", "reason", "unwatched_s"}),
        "revision": report and report.revision,
        "hash": report and report.hash,
        "state": report and report.state,
        "reason": report and report.reason,
        "drift": "none" if in_sync else _DRIFTS[planned.action],
        "changes": [change.key for change in planned.changes],
        "public_keys": report and report.public_keys,
    } | (last.model_dump(mode="json", include={"author", "time", "note"}) if last else {})


def print_status(devices: Sequence[dict[str, Any]]) -> None:
    header = ["Device", "Availability", "Health", "Version", "Revision", "Config", "Drift", "Last change"]
    rows = [
        [
            row["device"],
            _joined(", ", row["availability"], _last_heard(row)),
            _joined("; ", _disarmed(row), _joined(": ", row["health"], row["health_reason"] or _asleep(row))),
            _joined("; ", row["version"], _upgrade(row["upgrade"])),
            row["revision"],
            _joined(": ", row["state"], row["reason"]),
            _joined(": ", row["drift"], listed(row["changes"], 3)),
            _joined(", ", row.get("time"), row.get("author"), row.get("note")),
        ]
        for row in devices
    ]
    cells = [[printable(str("" if cell is None else cell))[: 2 * _LONGEST_VALUE] for cell in row] for row in rows]
    print_table(_tally(row["availability"] for row in devices), header, cells)


def print_outcomes(outcomes: Sequence[DeviceOutcome]) -> None:
    lines = defaultdict[str, list[str]](list)
    for device, result, revision, detail in outcomes:
        lines[_joined(": ", _joined(", ", result, revision and f"revision {revision}"), detail)].append(device)
    for line, names in lines.items():
        print(printable(f"{listed(names) if line.startswith(('confirmed', 'not sent')) else ', '.join(names)}: {line}"))
    print(_tally(outcome.result for outcome in outcomes) or "Nothing to send.")


def _iso(time: datetime | None) -> str | None:
    return time.astimezone(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ") if time and time.timestamp() else None


def _last_heard(row: dict[str, Any]) -> str | None:
    if row["availability"] == "online" or not row["last_heard"]:
        return None
    return f"last heard {row['last_heard']}" + ("" if row["clock_trusted"] else " by a clock that was not set")


def _upgrade(progress: dict[str, Any] | None) -> str | None:
    is_news = progress is not None and progress["phase"] != "confirmed"
    return _joined(": ", "upgrade", progress["phase"], progress["reason"]) if progress and is_news else None


def _asleep(row: dict[str, Any]) -> str | None:
    return row["asleep_until"] and f"until {row['asleep_until']}"


def _disarmed(row: dict[str, Any]) -> str | None:
    return _joined(" until ", "disarmed", row["disarmed_until"]) if row["armed"] is False else None


def _tally(words: Iterable[str]) -> str:
    return ", ".join(f"{count} {word}" for word, count in Counter(words).items())


def _joined(separator: str, *parts: object) -> str:
    return separator.join(str(part) for part in parts if part)


def _shown(value: object) -> str:
    text = "unset" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
