"""Decide which documents a change needs, and sign them. Nothing here touches the network.

What the broker holds is signed again only if one of the fleet's own keys signed it first.
"""

import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from farwatch.edge.config.loading import Layer
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.protocol.commands import Action, RequestDocument
from farwatch.edge.protocol.documents import ConfigDocument, KeysDocument, Signed, hash_of, public_key_of, sign
from farwatch.edge.protocol.software import UpgradeDocument
from farwatch.tools.fleet.file import Fleet
from farwatch.tools.fleet.locking import Locker
from farwatch.tools.fleet.planning import is_on_its_way, plan_device, plan_upgrade, software_of
from farwatch.tools.fleet.survey import DeviceView

log = logging.getLogger(__name__)

_MOST_UNSIGNED_LEAP = 10_000  # so that one forged report cannot use up the fleet's revisions
_ROLLBACKS_REMEMBERED = 16


@dataclass(slots=True)
class DueDocuments:
    """By device id."""

    send: dict[str, Signed[Any]] = field(default_factory=dict)
    await_: dict[str, Signed[Any]] = field(default_factory=dict)
    """Sent earlier, and not yet confirmed."""
    impossible: dict[str, str] = field(default_factory=dict)
    contents: Mapping[str, bytes] = field(default_factory=dict)
    """Of the files that the documents name, by SHA-256."""


class Issuer:
    def __init__(
        self, fleet: Fleet, views: Mapping[str, DeviceView], key: Ed25519PrivateKey, author: str, note: str
    ) -> None:
        self._fleet, self._views, self._key, self._public_key = fleet, dict(views), key, public_key_of(key)
        self._operators = fleet.rollout.public_keys or (self._public_key,)
        self._heading = {"author": author, "note": note, "time": datetime.now(timezone.utc)}
        if self._public_key not in self._operators:
            raise InputError(f"{fleet.path}: rollout.public_keys lacks the key that you sign with, {self._public_key}")

    def apply(self, names: Collection[str], *, force: bool) -> DueDocuments:
        plans = [plan_device(self._fleet, name, self._views[name]) for name in names]
        for planned in plans:
            if planned.action == "blocked" and not force:
                fix = "change the fleet file, give --force, or --skip the device"
                raise FarwatchError(f"device {planned.device}: {planned.reason}; nothing was sent: {fix}")
        due = [planned.device for planned in plans if planned.action in ("send", "blocked")]
        rollout = hash_of({name: device.hash for name, device in self._fleet.devices.items()})
        revision = self._unfinished_revision(rollout, due) or self.next_revision(self._views)
        send = {name: self.config(name, revision, rollout=rollout) for name in due}
        if final := [name for name, signed in send.items() if signed.document.previous is None]:
            cause = "is signed by a key that is not in rollout.public_keys, so `rollback` will not restore it"
            log.warning("the present config of %d devices, such as %s, %s", len(final), final[0], cause)
        return DueDocuments(
            send=send,
            contents=self._fleet.models,
            await_={
                p.device: desired for p in plans if p.action == "wait" and (desired := self._views[p.device].desired)
            },
        )

    def rollback(self, names: Collection[str] | None) -> DueDocuments:
        """Undo the last change of the named devices, or else the fleet's last change. A rollback is never undone."""
        latest = {name: found[0] for name in names or self._views if (found := self._views[name].documents)}
        if not latest:
            raise FarwatchError("there is nothing to roll back: the broker knows of no config for these devices")
        if names is None:
            latest = _of_the_last_change(latest)
        if all(last.document.previous == last.document.config and not last.document.undoes for last in latest.values()):
            raise FarwatchError("the last change only signed the config again: to go back, apply an earlier fleet file")
        due, revision = DueDocuments(contents=self._fleet.models), self.next_revision(self._views)
        for name, signed in latest.items():
            view, last = self._views[name], signed.document
            if signed.key not in self._operators:
                fix = "if that is an operator's, list it in rollout.public_keys"
                raise InputError(f"device {name}: revision {last.revision} is signed by {signed.key}; {fix}")
            if last.undoes is not None:
                if is_on_its_way(view, last.hash):
                    due.await_[name] = signed
                elif view.report and view.report.hash != last.hash:
                    due.send[name] = self._sign(name, revision, last.config, undoes=last.undoes, rollout=last.rollout)
            elif last.previous is None:
                due.impossible[name] = "its earlier config had a stranger's signature: apply an earlier fleet file"
            elif last.previous != last.config:
                undoing = {"undoes": last.revision, "rollout": last.rollout}
                due.send[name] = self._sign(name, revision, last.previous, last.hash, **undoing)
        return due

    def keys(self, names: Collection[str]) -> DueDocuments:
        """Make each device trust exactly `rollout.public_keys`."""
        wanted, due = self._fleet.rollout.public_keys, DueDocuments()
        if not wanted:
            raise InputError(f"{self._fleet.path}: list the keys that devices are to trust in rollout.public_keys")
        for name in names:
            report, pending = self._views[name].report, self._views[name].pending_keys
            if pending and set(pending.document.public_keys) == set(wanted):
                due.await_[name] = pending
            elif report and not pending and set(report.public_keys) == set(wanted):
                continue
            elif self._public_key not in (report.public_keys if report else [pending.key] if pending else wanted):
                # Replacing a list that is on its way could leave the device with only keys that no one holds.
                when = "run this again once it has taken the last list" if pending else "sign with a key that it does"
                due.impossible[name] = f"it does not trust this key: {when}"
            else:
                revision = 1 + max(self._views[name].keys_revision, pending.document.revision if pending else 0)
                values = {"device": name, "revision": revision, "public_keys": wanted}
                due.send[name] = sign(KeysDocument.model_validate(self._heading | values), self._key)
        return due

    def upgrade(self, names: Collection[str], locker: Locker, *, force: bool) -> DueDocuments:
        due = DueDocuments(contents=locker.contents)
        for name in names:
            view = self._views[name]
            try:
                software = software_of(view)
                packages = locker.lock(software)
            except InputError:
                raise
            except FarwatchError as error:
                due.impossible[name] = str(error)
                continue
            held = view.upgrade if view.upgrade and view.would_trust(view.upgrade.key) else None
            action, reason = plan_upgrade(view, held, software, packages)
            if action == "blocked" and not force:
                raise FarwatchError(f"device {name}: {reason}; nothing was sent: give --force, or --skip the device")
            if action == "wait" and held:
                due.await_[name] = held
            elif action != "none":
                signed = held.document.revision if held and held.key in self._operators else 0
                revision = 1 + max(signed, min(software.highest_revision, signed + _MOST_UNSIGNED_LEAP))
                values = {"revision": revision, "replaces": software.packages[0].contents, "packages": packages}
                document = UpgradeDocument.model_validate(self._heading | values | {"device": name})
                due.send[name] = sign(document, self._key)
        return due

    def config(self, name: str, revision: int, **more: object) -> Signed[ConfigDocument]:
        """The device's share of the fleet file."""
        return self._sign(name, revision, self._fleet.devices[name].layer, **more)

    def request(self, name: str, challenge: str, action: Action, **more: object) -> Signed[RequestDocument]:
        values = {"device": name, "challenge": challenge, "action": action} | more
        return sign(RequestDocument.model_validate(self._heading | values), self._key)

    def next_revision(self, names: Iterable[str]) -> int:
        views = [self._views[name] for name in names]
        signed = max((document.revision for view in views for document in self._trusted(view)), default=0)
        claimed = max(self._highest(view) for view in views)
        return 1 + max(signed, min(claimed, signed + _MOST_UNSIGNED_LEAP))

    def _unfinished_revision(self, rollout: str, due: Collection[str]) -> int | None:
        """An apply that was cut short goes on with its revision, so that one rollback undoes all of it."""
        documents = (document for view in self._views.values() for document in self._trusted(view))
        newest = max(documents, key=lambda document: document.revision, default=None)
        if newest and newest.rollout == rollout and newest.undoes is None:
            return newest.revision if all(self._highest(self._views[name]) < newest.revision for name in due) else None
        return None

    def _sign(self, name: str, revision: int, layer: Layer, *rejected: str, **more: object) -> Signed[ConfigDocument]:
        view = self._views[name]
        earlier = view.documents[0].document.rolled_back if view.documents else ()
        rolled_back = [config for config in dict.fromkeys((*earlier, *rejected)) if config != hash_of(layer)]
        values = {"device": name, "revision": revision, "config": layer, "previous": self._previous(view, layer)}
        values["rolled_back"] = rolled_back[-_ROLLBACKS_REMEMBERED:]
        return sign(ConfigDocument.model_validate(self._heading | values | more), self._key)

    def _previous(self, view: DeviceView, layer: Layer) -> Layer | None:
        """What waits for an offline device has passed on the others. What an online one is still trying has not."""
        coming = not view.online and view.desired and is_on_its_way(view, view.desired.document.hash)
        if (last := view.desired if coming else view.confirmed) is None:
            return {}
        return last.document.config if last.key in self._operators or last.document.config == layer else None

    def _trusted(self, view: DeviceView) -> list[ConfigDocument]:
        return [signed.document for signed in view.documents if signed.key in self._operators]

    @staticmethod
    def _highest(view: DeviceView) -> int:
        return max([view.highest_revision, *(signed.document.revision for signed in view.documents)])


def _of_the_last_change(latest: dict[str, Signed[ConfigDocument]]) -> dict[str, Signed[ConfigDocument]]:
    """A change may have reached only some devices, and a rollback of it only some of those."""

    def change(signed: Signed[ConfigDocument]) -> tuple[int, str]:
        return signed.document.undoes or signed.document.revision, signed.document.rollout

    newest = max(latest.values(), key=lambda signed: (signed.document.revision, signed.document.time))
    return {name: signed for name, signed in latest.items() if change(signed) == change(newest)}
