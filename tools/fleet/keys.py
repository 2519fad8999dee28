"""An operator's private key, kept as PKCS #8 in PEM."""

import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from farwatch.edge.errors import InputError
from farwatch.edge.system.files import read_whole

_MAX_KEY_BYTES = 1 << 16


def generate_key(path: Path) -> Ed25519PrivateKey:
    """Never replaces a file, since devices may trust no other key."""
    key = Ed25519PrivateKey.generate()
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(pem)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return key


def load_key(path: Path) -> Ed25519PrivateKey:
    if (key := parse_key(read_whole(path, _MAX_KEY_BYTES))) is None:
        raise InputError(f"{path}: not an Ed25519 private key without a passphrase, as `farwatch fleet keygen` writes")
    return key


def parse_key(pem: bytes) -> Ed25519PrivateKey | None:
    try:
        key = serialization.load_pem_private_key(pem, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return None
    return key if isinstance(key, Ed25519PrivateKey) else None
