"""`farwatch fleet logs`, `why` and `restart`: signed requests to one camera."""

import base64
import contextlib
import re
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Annotated

import typer

from farwatch.edge.errors import InputError
from farwatch.edge.protocol.commands import MAX_LOG_LINES, HealthSummary, LogAnswer, WhyAnswer
from farwatch.edge.protocol.payload import Payload
from farwatch.tools import options
from farwatch.tools.commands.fleet.common import Author, FleetPath, KeyPath, broker_of, read_views, signer_for
from farwatch.tools.fleet.asking import Asker, check_can_answer
from farwatch.tools.fleet.file import load_fleet
from farwatch.tools.fleet.issuing import Issuer
from farwatch.tools.terminal import print_json, printable

Device = Annotated[str, typer.Option(metavar="ID", help="The device to ask.")]
Timeout = Annotated[float, typer.Option(min=0.1, help="Seconds to wait for each reply.")]

_TIMEOUT_S, _RESTART_S = 30.0, 120.0
_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def logs(
    path: FleetPath,
    device: Device,
    key: KeyPath,
    lines: Annotated[int, typer.Option("--lines", "-n", min=1, max=MAX_LOG_LINES, help="How many to show.")] = 200,
    author: Author = None,
    timeout: Timeout = _TIMEOUT_S,
    as_json: options.AsJson = False,
) -> None:
    """Show a camera's recent log. It includes the end of the run before a crash."""
    with _asking(path, device, key, author, timeout) as (asker, issuer):
        answer = asker.ask(lambda challenge: issuer.request(device, challenge, "logs", lines=lines), LogAnswer)
    if as_json:
        print_json(answer.model_dump())
    else:
        print(*map(printable, answer.lines), sep="\n")


def why(
    path: FleetPath,
    device: Device,
    key: KeyPath,
    at: Annotated[str, typer.Option(metavar="TIME", help='As in 22:15, "2027-01-01 22:15", "90m ago" or now.')] = "now",
    seconds: Annotated[float, typer.Option(min=1, max=86400, help="How far to look on each side of it.")] = 300,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the pictures. The default is why-ID-TIME.")
    ] = None,
    author: Author = None,
    timeout: Timeout = _TIMEOUT_S,
    as_json: options.AsJson = False,
) -> None:
    """Show why a camera raised no alert at a time. You get its health then, and its near misses with pictures."""
    when = parse_time(at, _now())
    with _asking(path, device, key, author, timeout) as (asker, issuer):
        answer = asker.ask(
            lambda challenge: issuer.request(
                device, challenge, "why", ago_s=max(0, (_now() - when).total_seconds()), around_s=seconds
            ),
            WhyAnswer,
        )
    folder = out or (None if as_json else Path(f"why-{device}-{when:%Y%m%d-%H%M%S}"))
    pictures = _save_pictures(answer, folder) if folder else {}
    if as_json:
        print_json({"device": device, "at": when.isoformat()} | answer.model_dump())
    else:
        print(*map(printable, _explain(device, when, seconds, answer, pictures)), sep="\n")


def restart(
    path: FleetPath, device: Device, key: KeyPath, author: Author = None, timeout: Timeout = _TIMEOUT_S
) -> None:
    """Restart a camera's service, and wait until it is back. Its waiting alerts stay."""
    with _asking(path, device, key, author, timeout) as (asker, issuer):
        asker.ask(lambda challenge: issuer.request(device, challenge, "restart"), Payload)
        asker.await_new_run(max(timeout, _RESTART_S))
    print(f"{device} has restarted.")


def parse_time(text: str, now: datetime) -> datetime:
    """A time without a zone is this machine's, and one without a date is the last that has passed."""
    text = text.strip().upper()
    try:
        if text == "NOW":
            when = now
        elif ago := re.fullmatch(r"(\d+(?:\.\d+)?) ?([SMHD])(?: AGO)?", text):
            when = now - timedelta(seconds=float(ago[1]) * _UNITS_S[ago[2].lower()])
        elif re.match(r"\d\d?:", text):
            clock = time.fromisoformat(re.sub(r"^(\d):", r"0\1:", text).replace("Z", "+00:00"))
            days = (now.date() + timedelta(shift) for shift in (1, 0, -1, -2))
            when = next(then for day in days if (then := datetime.combine(day, clock).astimezone()) <= now)
        else:
            when = datetime.fromisoformat(text.replace("Z", "+00:00")).astimezone()
    except (ValueError, OverflowError):
        raise InputError('--at takes a time such as 22:15, "2027-01-01 22:15", "90m ago" or now') from None
    if not now - timedelta(days=3650) < when <= now + timedelta(seconds=5):
        raise InputError(f"--at {when:%Y-%m-%d %H:%M:%S %Z} is {'in the future' if when > now else 'too long ago'}")
    return when


def _now() -> datetime:
    return datetime.now().astimezone()


@contextlib.contextmanager
def _asking(path: Path, device: str, key: Path, author: str | None, timeout_s: float) -> Iterator[tuple[Asker, Issuer]]:
    fleet = load_fleet(path)
    signer, views = signer_for(fleet, key, author, ""), read_views(fleet, [fleet.device(device).id])
    check_can_answer(views[device])
    with Asker(broker_of(fleet), device, timeout_s) as asker:
        yield asker, signer(views)


def _save_pictures(answer: WhyAnswer, folder: Path) -> dict[int, Path]:
    saved = {}
    for index, miss in enumerate(answer.near_misses):
        with contextlib.suppress(ValueError):
            if jpeg := base64.b64decode(miss.jpeg or ""):
                folder.mkdir(parents=True, exist_ok=True)
                saved[index] = folder / f"near-miss-{index + 1:02}.jpg"
                saved[index].write_bytes(jpeg)
    return saved


def _explain(
    device: str, when: datetime, around_s: float, answer: WhyAnswer, pictures: dict[int, Path]
) -> Iterator[str]:
    def clock(offset_s: float) -> str:
        return f"{when + timedelta(seconds=offset_s):%H:%M:%S}"

    now = _now()
    started = now - timedelta(seconds=answer.uptime_s)
    forgot = f"its health then is not known; the service has run since {started:%Y-%m-%d %H:%M:%S}"
    yield f"{device} at {when:%Y-%m-%d %H:%M:%S %Z}: {_described(answer.health) if answer.health else forgot}"
    yield from (f"  {clock(change.offset_s)}  {_described(change)}" for change in answer.changes)
    more = f", and {answer.left_out} more that are further from it" if answer.left_out else ""
    yield from ("", f"{len(answer.near_misses)} near misses within {around_s:g} s{more}")
    if (since := now - timedelta(seconds=answer.remembers_s)) > when - timedelta(seconds=around_s):
        yield f"  It remembers none from before {since:%Y-%m-%d %H:%M:%S}."
    for index, miss in enumerate(answer.near_misses):
        x, y, width, height = miss.box
        facts = f"{width}×{height} pixels at {x}, {y}, score {miss.score:g}"
        yield f"  {clock(miss.offset_s)}  {facts}. {miss.reason} {pictures.get(index, '(no picture)')}"
    if answer.log:
        yield from ("", "Its log, by its own clock:", *(f"  {line}" for line in answer.log))


def _described(health: HealthSummary) -> str:
    facts = [health.state + (f" ({health.reason})" if health.reason else ""), f"{health.fps:g} frames/s"]
    facts += ["disarmed"] * (not health.armed) + ["no link to the broker"] * (not health.connected)
    facts += ["undervoltage"] * bool(health.undervoltage)
    facts += [f"{health.dropped_frames} frames dropped so far"] * bool(health.dropped_frames)
    return ", ".join([*facts, *health.problems])
