"""Decides which config a device runs. It has no thread and no connection: its owner runs whatever `wanted` says."""

import contextlib
import logging
import os
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from farwatch.edge.config import card
from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.config.device import DeviceConfig
from farwatch.edge.config.loading import Layer
from farwatch.edge.config.privacy import Framing, PrivacyRules, PrivateZone, private_zones
from farwatch.edge.config.remote import signed_model, without_secrets
from farwatch.edge.config.source import UNSET_URL
from farwatch.edge.config.urls import public_url
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.fleet.keyring import check_rising, keyring_after, trusted_keys
from farwatch.edge.fleet.ledger import Ledger, Trial, read_ledger
from farwatch.edge.fleet.probation import Probation, Terms, Vitals
from farwatch.edge.protocol.documents import (
    MAX_DOCUMENT_BYTES,
    AnyDocument,
    ConfigDocument,
    KeysDocument,
    Signed,
    digest_of,
    hash_of,
    unseal,
)
from farwatch.edge.protocol.report import Attempt, ConfigState, Refusal, Report
from farwatch.edge.protocol.software import SignedFile

log = logging.getLogger(__name__)

_MOST_CRASHES = 3
_MOST_POWER_CUTS = 5  # a config can cause them, by drawing more than a weak supply gives
_KEY_CHANGES_KEPT = 32
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_VERSION = version("farwatch")


class Settled(NamedTuple):
    """What a device runs between trials."""

    local: DeviceConfig
    camera: DeviceConfig
    signed: Signed[ConfigDocument] | None = None
    fault: str | None = None
    """Why the last good config is set aside."""
    held: tuple[PrivateZone, ...] = ()
    """The privacy zones of a config that is set aside."""

    def privacy(self, in_force: DeviceConfig, on_trial: Layer | None = None) -> PrivacyRules:
        """A new zone counts from the moment that its config is taken, and an old one until that config has passed."""
        names = _privacy_set_by(self.signed.document.config) if self.signed else ()
        zones = (*private_zones(self.camera.config, names), *self.held, *private_zones(in_force.config, accepted=False))
        if on_trial is not None:
            zones += _private_zones_of(on_trial, self.local, accepted=False)
        framing = Framing.of(in_force.config)
        return PrivacyRules(zones, framing, self.signed is not None, framing != Framing.of(self.local.config))


def settle(local: DeviceConfig, prepare: Callable[[DeviceConfig], None] = lambda _: None) -> Settled:
    """The last good config over the local file or, if that has stopped working, the local file alone."""
    fault, signed = None, None
    try:
        if local.config.fleet.public_keys and (good := read_ledger(local.state_dir, local.id).good):
            signed = unseal(good.encode(), ConfigDocument, local.id)
            prepare(camera := local.under(signed.document.config))
            return Settled(local, camera, signed)
    except FarwatchError as error:
        fault = f"the fleet's config is set aside: {error}"
    prepare(local)
    return Settled(local, local, fault=fault, held=_private_zones_of(signed.document.config, local) if signed else ())


def upcoming(settled: Settled) -> Settled:
    """What a device that has no fleet config yet will run once it has taken its card's. This writes nothing."""
    local = settled.local
    if settled.signed or settled.fault or not (payload := document_on_card(local)):
        return settled
    try:
        signed = unseal(payload, ConfigDocument, local.id, local.config.fleet.public_keys)
        return Settled(local, local.under(signed.document.config), signed)
    except InputError as error:
        return settled._replace(fault=f"the card's config is refused: {error}")


def document_on_card(local: DeviceConfig) -> bytes | None:
    if local.card:
        with contextlib.suppress(OSError), (local.card / card.DOCUMENT).open("rb") as file:
            return file.read(MAX_DOCUMENT_BYTES + 1)
    return None


def stored_privacy(settled: Settled) -> PrivacyRules:
    """For a command that runs beside the daemon, or in its place. Unlike a `ConfigChooser`, this writes nothing."""
    on_trial, local = None, settled.local
    with contextlib.suppress(FarwatchError):  # `settle` has reported it
        if trial := read_ledger(local.state_dir, local.id).trial:
            on_trial = unseal(trial.envelope.encode(), ConfigDocument, local.id).document.config
    return settled.privacy(settled.camera, on_trial)


def _private_zones_of(layer: Layer, local: DeviceConfig, *, accepted: bool = True) -> tuple[PrivateZone, ...]:
    """Those that a signed config sets, even if the rest of it no longer fits the local file."""
    names = _privacy_set_by(layer)
    source = {
        key: value for key, value in layer.get("source", {}).items() if key in ("rotation", "size", "sensor_mode")
    }
    for part in (layer, {"zones": {name: layer["zones"][name] for name in names}, "source": source}):
        with contextlib.suppress(InputError):
            zones = private_zones(local.under(part).config, names, accepted=accepted)
            return tuple(zone for zone in zones if zone.signed)
    return ()


def _privacy_set_by(layer: Layer) -> list[str]:
    return [name for name, zone in layer.get("zones", {}).items() if {"polygon", "privacy"} & set(zone)]


class ConfigChooser:
    """Each step is stored before it is taken, and every start is on the last good config."""

    def __init__(self, settled: Settled) -> None:
        self.settled = settled
        self.wanted = settled.camera
        """If this is not `settled.camera`, it is on trial: call `started` or `fail` once it is prepared."""
        self.news = 0
        """Rises whenever the report may have changed."""
        self._refused: Refusal | None = None
        self._keys_refused: Refusal | None = None
        self._refusal_is_news = False
        self._probation: Probation | None = None
        self._ledger = Ledger(device=settled.local.id)
        with contextlib.suppress(FarwatchError):  # `settle` has reported it
            self._ledger = read_ledger(settled.local.state_dir, settled.local.id)
        self._resume()
        self._read_card()

    @property
    def public_keys(self) -> tuple[str, ...]:
        return trusted_keys(self._ledger.keyring, self.settled.local.config.fleet.public_keys)

    @property
    def key_changes(self) -> tuple[str, ...]:
        return self._ledger.key_changes

    def privacy(self, in_force: DeviceConfig) -> PrivacyRules:
        return self.settled.privacy(in_force, self._on_trial.document.config if self._probation else None)

    @property
    def has_trial(self) -> bool:
        return self._probation is not None

    @property
    def missing_model(self) -> tuple[SignedFile, str] | None:
        """The second look that a trial waits for, and the digest of that trial's envelope."""
        if not (self._probation and (model := signed_model(self._on_trial.document.config))):
            return None
        folders = filter(None, (self.settled.local.card, self.settled.local.state_dir))
        if any(os.path.isfile(folder / card.MODELS / model[0]) for folder in folders):  # noqa: PTH113 (Path's can raise)
            return None
        return SignedFile(sha256=model[0], size=model[1]), self._on_trial.digest

    @property
    def broker_left_behind(self) -> MqttSettings | None:
        if self._ledger.left_behind is not None:
            with contextlib.suppress(InputError):
                return self.settled.local.under(self._ledger.left_behind).config.mqtt
        return None

    def forget_broker_left_behind(self) -> None:
        self._note(left_behind=None)

    def offer(self, payload: bytes, *, by_card: bool = False) -> None:
        """Take or refuse what `config/desired` holds. A document that is already known changes nothing."""
        self.news += 1
        self._refused = None
        try:
            if payload and not self._has_taken(payload):
                self._take(self._unseal(payload, ConfigDocument), by_card)
        except FarwatchError as error:
            self._refused, self._refusal_is_news = _refusal("a config", payload, error), True

    def offer_keys(self, payload: bytes) -> None:
        """Take or refuse what `config/keys` holds."""
        self.news += 1
        self._keys_refused, keyring = None, self._ledger.keyring
        try:
            if payload and not (keyring and keyring.digest == digest_of(payload)):
                self._take_keys(self._unseal(payload, KeysDocument))
            elif payload and not self._ledger.key_changes:  # 0.1.0 took it, and kept no envelope
                self._note(key_changes=(payload.decode(),))
        except FarwatchError as error:
            self._keys_refused = _refusal("a list of keys", payload, error)

    def rebase(self, settled: Settled) -> None:
        """The local file has changed. A trial starts again on top of it."""
        self.settled = settled if settled.fault else settle(settled.local)  # a trial may have passed since
        self.stop()
        self._resume()
        self._read_card()
        self.news += 1

    def tick(self, vitals: Vitals) -> None:
        probation = self._probation
        reason = probation and probation.reason
        match probation and probation.judge(vitals):
            case "start":
                self._start()
            case "pass":
                self._confirm()
            case "fail" if probation:
                self.fail(probation.reason or "")
            case "pause" if probation:
                log.warning("back on the last good config: %s", probation.reason)
                self.stop()
            case None if probation and probation.reason != reason:
                self.news += 1

    def started(self, frames: int) -> None:
        """The config on trial is in force, after this many frames on others."""
        if self._probation and self._ledger.trial:
            new, old, by_card = self.wanted, self.settled.camera, self._ledger.trial.by_card
            new_link = new.config.mqtt != old.config.mqtt
            needs_link = new.config.mqtt is not None and (new_link or not by_card)  # a card's camera may have none
            may_await_signal = by_card or old.source.url == UNSET_URL or new.source == old.source
            self._probation.run(Terms(needs_link, new_link, may_await_signal), frames)
            self.news += 1

    def fail(self, reason: str) -> None:
        """Give up the config on trial for good."""
        attempt = self._attempt(reason)
        log.warning("revision %d is rolled back: %s", attempt.revision, reason)
        self._probation, self.wanted = None, self.settled.camera
        self._refusal_is_news = False
        self._note(trial=None, failed=attempt)

    def stop(self) -> None:
        """End a try without blame, as at a clean shutdown."""
        self.wanted = self.settled.camera
        self.news += 1
        if (trial := self._ledger.trial) and trial.running_in_boot:
            self._note(trial=trial.model_copy(update={"running_in_boot": None}))

    def report(self) -> Report:
        ledger, settled, probation = self._ledger, self.settled, self._probation
        on_trial = probation is not None and probation.phase == "running"
        camera, signed = (self.wanted, self._on_trial) if on_trial else (settled.camera, settled.signed)
        state, reason = self._state()
        return Report(
            device=camera.id,
            version=_VERSION,
            revision=signed.document.revision if signed else 0,
            hash=hash_of(signed.document.config if signed else {}),
            state=state,
            reason=reason,
            config=without_secrets(camera.config.model_dump(mode="json", by_alias=True)),
            local=without_secrets(settled.local.local),
            document=settled.signed.text if settled.signed else None,
            highest_revision=ledger.highest_revision,
            trial=self._attempt(probation.reason) if probation else None,
            failed=ledger.failed,
            refused=self._refused,
            public_keys=self.public_keys,
            keys_revision=ledger.keys_revision,
            keys_refused=self._keys_refused,
            abilities=("requests", "upgrades"),
            probation_s=camera.config.fleet.probation_s,
        )

    def _state(self) -> tuple[ConfigState, str | None]:
        probation, failed = self._probation, self._ledger.failed
        if self._refused and self._refusal_is_news:
            return "refused", self._refused.reason
        if probation:
            return "deferred" if probation.phase == "waiting" and probation.reason else "probation", probation.reason
        if failed and failed.revision == self._ledger.highest_revision:
            return "rolled_back", failed.reason
        return ("applied", None) if self.settled.signed else ("local", self.settled.fault)

    def _unseal(self, payload: bytes, kind: type[AnyDocument]) -> Signed[AnyDocument]:
        if not self.public_keys:
            raise InputError("this device has no public key in fleet.public_keys, so it takes no remote config")
        return unseal(payload, kind, self.settled.local.id, self.public_keys)

    def _has_taken(self, payload: bytes) -> bool:
        """Whether this is the newest document taken. The broker sends it again at each connection."""
        with contextlib.suppress(InputError):
            document, ledger = unseal(payload, ConfigDocument, self.settled.local.id).document, self._ledger
            if document.revision == ledger.highest_revision:
                taken = (ledger.good, ledger.trial and ledger.trial.envelope)
                failed = ledger.failed and (ledger.failed.revision, ledger.failed.hash)
                return payload.decode() in taken or failed == (document.revision, document.hash)
        return False

    def _take(self, signed: Signed[ConfigDocument], by_card: bool) -> None:
        document, settled = signed.document, self.settled
        check_rising(document.revision, self._ledger.highest_revision)
        settled.local.under(document.config)
        ledger = self._ledger.but(highest_revision=document.revision)
        if not settled.fault and document.config == self._settled_layer():  # nothing to try
            self._store(ledger.but(good=signed.text, trial=None))
            self.settled, self._probation = settled._replace(signed=signed), None
        else:
            self._store(ledger.but(trial=Trial(envelope=signed.text, by_card=by_card)))
            self._on_trial, self._probation = signed, Probation(settled.local.config.fleet.probation_s)
        self.wanted = settled.camera
        log.info("took revision %d from %r", document.revision, document.author)

    def _take_keys(self, signed: Signed[KeysDocument]) -> None:
        document = signed.document
        keyring = keyring_after(signed, self.settled.local.config.fleet.public_keys, self._ledger.keys_revision)
        changes = (*self._ledger.key_changes, signed.text)[-_KEY_CHANGES_KEPT:]
        self._store(self._ledger.but(keyring=keyring, keys_revision=document.revision, key_changes=changes))
        log.info("now trusts %d keys, by the word of %r", len(document.public_keys), document.author)
        if self._probation and self._on_trial.key not in self.public_keys:
            self.fail("the key that signed it was revoked")

    def _start(self) -> None:
        assert self._ledger.trial
        trial = self._ledger.trial.model_copy(update={"running_in_boot": _boot_id()})
        try:
            camera = self.settled.local.under(self._unseal(trial.envelope.encode(), ConfigDocument).document.config)
            self._store(self._ledger.but(trial=trial))
        except FarwatchError as error:
            self.fail(str(error))
        else:
            self.wanted = camera

    def _confirm(self) -> None:
        old, new = (camera.config.mqtt for camera in (self.settled.camera, self.wanted))
        moved = old and new and public_url(old.url) != public_url(new.url)
        left_behind = self._settled_layer() if moved else self._ledger.left_behind
        failed = self._ledger.failed
        if failed and failed.hash == self._on_trial.document.hash:  # forced, and it works this time
            failed = None
        try:
            self._store(self._ledger.but(good=self._on_trial.text, trial=None, failed=failed, left_behind=left_behind))
        except FarwatchError as error:
            self.fail(str(error))
        else:
            self.settled, self._probation = Settled(self.settled.local, self.wanted, self._on_trial), None
            self._refusal_is_news = False
            log.info("revision %d has passed probation", self._on_trial.document.revision)

    def _resume(self) -> None:
        """Take up a trial that an earlier process left, and count how that process ended."""
        if (trial := self._ledger.trial) is None:
            return
        try:
            self._on_trial = unseal(trial.envelope.encode(), ConfigDocument, self.settled.local.id)
        except InputError:
            self._note(trial=None)
            return
        cause = "it was interrupted"
        if trial.running_in_boot:
            crashed = trial.running_in_boot == _boot_id()
            cause = "the process crashed" if crashed else "the board lost power or rebooted"
            counts = {"crashes": trial.crashes + crashed, "power_cuts": trial.power_cuts + (not crashed)}
            self._note(trial=(trial := trial.model_copy(update=counts | {"running_in_boot": None})))
        self._probation = Probation(self.settled.local.config.fleet.probation_s, f"{cause}, so it will be tried again")
        if trial.crashes >= _MOST_CRASHES or trial.power_cuts >= _MOST_POWER_CUTS:
            self.fail(f"{cause} {max(trial.crashes, trial.power_cuts)} times while it was on probation")

    def _read_card(self) -> None:
        """A card is read once, so that it does not compete with what the broker brings later."""
        if (payload := document_on_card(self.settled.local)) is None:
            return
        if (digest := digest_of(payload)) != self._ledger.card_digest:
            if self._ledger.keyring:  # the way back in after a key was stolen or lost
                self._note(keyring=None)
            self.offer(payload, by_card=True)
            self._note(card_digest=digest)
        elif self._ledger.highest_revision == 0:  # it was refused, and an upgrade may have cured that
            self.offer(payload, by_card=True)

    def _settled_layer(self) -> Layer:
        return self.settled.signed.document.config if self.settled.signed else {}

    def _attempt(self, reason: str | None) -> Attempt:
        return Attempt(revision=self._on_trial.document.revision, hash=self._on_trial.document.hash, reason=reason)

    def _store(self, ledger: Ledger) -> None:
        """For a step that must not be taken unless it will be remembered."""
        try:
            ledger.save(self.settled.local.state_dir)
        except OSError as error:
            raise FarwatchError(f"it cannot be stored in {self.settled.local.state_dir}: {error.strerror}") from None
        self._ledger = ledger
        self.news += 1

    def _note(self, **changes: object) -> None:
        """For a step towards safety, which is taken even if the disk fails."""
        self._ledger = self._ledger.but(**changes)
        self.news += 1
        with contextlib.suppress(FarwatchError):
            self._store(self._ledger)


def _refusal(what: str, payload: bytes, error: FarwatchError) -> Refusal:
    log.warning("refused %s: %s", what, error)
    return Refusal(digest=digest_of(payload), reason=str(error)[:500])


def _boot_id() -> str:
    return _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else "unknown"
