"""The documents that an operator signs for a device, and the envelope that carries each."""

import base64
import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, Literal, TypeVar

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import BaseModel, Field, ValidationError

from farwatch.edge.config.loading import Layer
from farwatch.edge.config.section import Name
from farwatch.edge.config.tables import MAX_PUBLIC_KEYS, PublicKey
from farwatch.edge.errors import InputError
from farwatch.edge.protocol.payload import Payload, Timestamp

SCHEMA = 1
MAX_DOCUMENT_BYTES = 256 << 10
MAX_REVISION = 1 << 53  # the largest whole number that every JSON reader keeps
MAX_NOTE = 500

Revision = Annotated[int, Field(ge=0, le=MAX_REVISION)]


class Document(Payload):
    schema_version: int = Field(default=SCHEMA, alias="schema")
    device: Name
    author: str = Field(max_length=MAX_NOTE)
    time: Timestamp
    note: str = Field(default="", max_length=MAX_NOTE)
    """Why it was sent."""


class RevisedDocument(Document):
    revision: Revision
    """Must be above that of every document of this kind that the device has taken."""


class ConfigDocument(RevisedDocument):
    """A device's share of the fleet file, whole. It lies over the device's own file."""

    kind: Literal["config"] = "config"
    config: dict[str, Any]
    previous: dict[str, Any] | None = None
    """The config that this replaces, so that any operator can restore it. Null if the author could not trust it."""
    rollout: str = Field(default="", max_length=64)
    """Shared by the documents that were made from one state of the fleet file."""
    undoes: Revision | None = None
    """In a rollback, the revision that it takes back."""
    rolled_back: tuple[Annotated[str, Field(max_length=64)], ...] = ()
    """Hashes of configs that an operator has rolled back."""

    @property
    def hash(self) -> str:
        return hash_of(self.config)


class KeysDocument(RevisedDocument):
    """The keys that a device is to trust from now on."""

    kind: Literal["keys"] = "keys"
    public_keys: tuple[PublicKey, ...] = Field(max_length=MAX_PUBLIC_KEYS)


class Envelope(Payload):
    """A document with its signature."""

    key: str
    """The signer's Ed25519 public key, in base64."""
    signature: str
    """In base64, over the UTF-8 bytes of `document`."""
    document: str
    """JSON, kept as text so that its exact bytes survive."""


class _Heading(BaseModel):
    schema_version: int = Field(alias="schema")
    kind: str
    device: str


AnyDocument = TypeVar("AnyDocument", bound=Document)


@dataclass(frozen=True, slots=True)
class Signed(Generic[AnyDocument]):
    """A document whose signature matches `key`."""

    document: AnyDocument = field(compare=False)  # signing rounds its time
    key: str
    text: str
    """The whole envelope."""

    @property
    def digest(self) -> str:
        return digest_of(self.text.encode())


def hash_of(config: Layer) -> str:
    """Names a config by its values, whatever their order."""
    return digest_of(json.dumps(config, sort_keys=True, separators=(",", ":")).encode())


def digest_of(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()


def public_key_of(key: Ed25519PrivateKey) -> str:
    return base64.b64encode(key.public_key().public_bytes_raw()).decode()


def sign(document: AnyDocument, key: Ed25519PrivateKey) -> Signed[AnyDocument]:
    body, signer = document.model_dump_json(), public_key_of(key)
    text = Envelope(key=signer, signature=base64.b64encode(key.sign(body.encode())).decode(), document=body)
    signed = Signed(document, signer, text.model_dump_json())
    if len(signed.text.encode()) > MAX_DOCUMENT_BYTES:
        raise InputError(f"device {document.device}: its document would be over {MAX_DOCUMENT_BYTES:,} bytes")
    return signed


def unseal(
    payload: bytes, kind: type[AnyDocument], device: str, trusted: Collection[str] | None = None
) -> Signed[AnyDocument]:
    """Check a payload, or raise `InputError` with the reason. Without `trusted`, the caller must judge the key."""
    if len(payload) > MAX_DOCUMENT_BYTES:
        raise InputError(f"it is too large: {len(payload):,} bytes, and the limit is {MAX_DOCUMENT_BYTES:,}")
    try:
        envelope = Envelope.model_validate_json(payload)
    except ValidationError:
        raise InputError('it is unsigned: a signed document is JSON with "key", "signature" and "document"') from None
    if trusted is not None and envelope.key not in trusted:
        raise InputError("its signature is by a key that this device does not trust")
    try:
        signer = Ed25519PublicKey.from_public_bytes(base64.b64decode(envelope.key, validate=True))
        signer.verify(base64.b64decode(envelope.signature, validate=True), envelope.document.encode())
    except (InvalidSignature, ValueError):
        raise InputError("its signature does not match: it was altered after signing") from None
    return Signed(_parse(envelope.document, kind, device), envelope.key, payload.decode())


def _parse(text: str, kind: type[AnyDocument], device: str) -> AnyDocument:
    try:
        heading = _Heading.model_validate_json(text)
        if heading.schema_version > SCHEMA:
            raise InputError(f"it has schema {heading.schema_version}, newer than {SCHEMA}: upgrade farwatch here")
        if heading.device != device:
            raise InputError(f"it is addressed to another device, {heading.device[:64]!r}")
        return kind.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"it is malformed: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
