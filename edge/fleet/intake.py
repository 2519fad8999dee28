"""Takes or refuses the signed documents that the broker and the card bring, and reports what became of them."""

import contextlib
import logging
from importlib.metadata import version

from farwatch.edge.config.remote import without_secrets
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.fleet.chooser import ConfigChooser
from farwatch.edge.fleet.good_config import GoodConfig
from farwatch.edge.fleet.ledger import LedgerFile
from farwatch.edge.protocol.documents import ConfigDocument, digest_of, hash_of, unseal
from farwatch.edge.protocol.report import ConfigState, Refusal, Report

log = logging.getLogger(__name__)

_KEY_CHANGES_KEPT = 32
_VERSION = version("farwatch")


class Intake:
    def __init__(self, good: GoodConfig) -> None:
        self.file = LedgerFile(good.local)
        self.chooser = ConfigChooser(good, self.file)
        self._refused: Refusal | None = None
        self._keys_refused: Refusal | None = None
        self._outcomes_when_refused: object = None
        self.read_card()

    @property
    def public_keys(self) -> tuple[str, ...]:
        return self.file.ledger.trusted(self._local_keys)

    @property
    def problem(self) -> str | None:
        if self._local_keys and not self.public_keys:
            return "its record of revoked keys is damaged, so it trusts none: flash its card, or edit fleet.public_keys"
        return None

    @property
    def facts(self) -> object:
        """All that `report` depends on. It is far quicker to compare."""
        trial = self.chooser.trial
        progress = self.chooser.state, trial and trial.probation.reason
        return self.file.ledger, self.chooser.good, progress, self._refused, self._keys_refused

    def offer(self, payload: bytes, *, by_card: bool = False) -> None:
        """Take or refuse what `config/desired` holds. A document that is already known changes nothing."""
        self._refused = None
        try:
            if payload and not self._has_taken(payload):
                self._require_keys()
                signed = unseal(payload, ConfigDocument, self.file.ledger.device, self.public_keys)
                self.chooser.take(signed, by_card=by_card)
        except FarwatchError as error:
            self._refused, self._outcomes_when_refused = _refusal("a config", payload, error), self._outcomes

    def offer_keys(self, payload: bytes) -> None:
        """Take or refuse what `config/keys` holds."""
        self._keys_refused, ledger = None, self.file.ledger
        if not payload or (ledger.keyring and ledger.keyring.digest == digest_of(payload)):
            if payload and not ledger.key_changes:  # stored by 0.1.0, which kept no envelope
                self.file.note(key_changes=(payload.decode(),))
            return
        try:
            self._require_keys()
            keys = ledger.after_change(payload, self._local_keys)
            changes = (*ledger.key_changes, payload.decode())[-_KEY_CHANGES_KEPT:]
            self.file.store(keyring=keys.keyring, keys_revision=keys.keys_revision, key_changes=changes)
        except FarwatchError as error:
            self._keys_refused = _refusal("a list of keys", payload, error)
            return
        log.info("now trusts %d keys, by revision %d of the list", len(self.public_keys), keys.keys_revision)
        if self.chooser.trial and self.chooser.trial.signed.key not in self.public_keys:
            self.chooser.fail("the key that signed it was revoked")

    def read_card(self) -> None:
        """A card is read once, so that it does not compete with what the broker brings later."""
        if (payload := self.chooser.good.local.document_on_card()) is None:
            return
        if digest_of(payload) != self.file.ledger.card_digest:
            if self.file.ledger.keyring:  # the way back in after a key was stolen or lost
                self.file.note(keyring=None)
            self.offer(payload, by_card=True)
            self.file.note(card_digest=digest_of(payload))
        elif self.file.ledger.highest_revision == 0:  # it was refused, and an upgrade may have cured that
            self.offer(payload, by_card=True)

    def report(self) -> Report:
        ledger, good, trial = self.file.ledger, self.chooser.good, self.chooser.trial
        signed = trial.signed if trial and self.chooser.state == "running" else good.signed
        config = self.chooser.in_force.config
        state, reason = self._latest_news()
        return Report(
            device=ledger.device,
            version=_VERSION,
            revision=signed.document.revision if signed else 0,
            hash=hash_of(signed.document.config if signed else {}),
            state=state,
            reason=reason,
            config=without_secrets(config.model_dump(mode="json", by_alias=True)),
            local=without_secrets(good.local.local),
            document=good.signed.text if good.signed else None,
            highest_revision=ledger.highest_revision,
            trial=trial.attempt(trial.probation.reason) if trial else None,
            failed=ledger.failed,
            refused=self._refused,
            public_keys=self.public_keys,
            keys_revision=ledger.keys_revision,
            keys_refused=self._keys_refused,
            abilities=("requests", "upgrades"),
            probation_s=config.fleet.probation_s,
        )

    @property
    def _local_keys(self) -> tuple[str, ...]:
        return self.chooser.good.local.config.fleet.public_keys

    @property
    def _outcomes(self) -> object:
        """This changes when a trial passes or fails."""
        return self.file.ledger.good, self.file.ledger.failed

    def _latest_news(self) -> tuple[ConfigState, str | None]:
        ledger, good, trial = self.file.ledger, self.chooser.good, self.chooser.trial
        if self._refused and self._outcomes == self._outcomes_when_refused:
            return "refused", self._refused.reason
        if trial:
            reason = trial.probation.reason
            return "deferred" if self.chooser.state == "waiting" and reason else "probation", reason
        if ledger.failed and ledger.failed.revision == ledger.highest_revision:
            return "rolled_back", ledger.failed.reason
        return ("applied", None) if good.signed else ("local", good.fault)

    def _require_keys(self) -> None:
        if not self.public_keys:
            has_none = "this device has no public key in fleet.public_keys, so it takes no remote config"
            raise InputError(self.problem or has_none)

    def _has_taken(self, payload: bytes) -> bool:
        """Whether this is the newest document taken. The broker sends it again at each connection."""
        ledger = self.file.ledger
        with contextlib.suppress(InputError):
            document = unseal(payload, ConfigDocument, ledger.device).document
            if document.revision == ledger.highest_revision:
                taken = (ledger.good, ledger.trial and ledger.trial.envelope)
                failed = ledger.failed and (ledger.failed.revision, ledger.failed.hash)
                return payload.decode() in taken or failed == (document.revision, document.hash)
        return False


def _refusal(what: str, payload: bytes, error: FarwatchError) -> Refusal:
    log.warning("refused %s: %s", what, error)
    return Refusal(digest=digest_of(payload), reason=str(error)[:500])
