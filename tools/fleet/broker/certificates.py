"""A fleet's own authority, and the broker's certificate."""

import contextlib
import ipaddress
from collections.abc import Collection
from datetime import datetime, timedelta, timezone
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from farwatch.edge.errors import InputError
from farwatch.edge.system.files import write_whole

AUTHORITY, AUTHORITY_KEY = "ca.crt", "ca.key"
CERTIFICATE, CERTIFICATE_KEY = "broker.crt", "broker.key"

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)  # so that a camera whose clock is unset can connect
_AUTHORITY_LIFE, _CERTIFICATE_LIFE, _RENEWAL = (timedelta(days=365 * years) for years in (40, 10, 2))
_OTHER_USES = ("digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement")


def provide_certificates(authority_dir: Path, server_dir: Path, hosts: Collection[str]) -> None:
    """The authority is made once. The broker's certificate is made again only for a new host, or when it grows old."""
    if not (authority_dir / AUTHORITY).exists():
        _make_authority(authority_dir)
        (server_dir / CERTIFICATE).unlink(missing_ok=True)
    names = {_name_of(host) for host in hosts}
    with contextlib.suppress(FileNotFoundError, ValueError):
        old = x509.load_pem_x509_certificate((server_dir / CERTIFICATE).read_bytes())
        named = set(old.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
        is_fresh = old.not_valid_after_utc > datetime.now(timezone.utc) + _RENEWAL
        if names <= named and is_fresh and (server_dir / CERTIFICATE_KEY).exists():
            return
        names |= named  # cameras may still use an earlier name
    _make_certificate(authority_dir, server_dir, names)


def _make_authority(folder: Path) -> None:
    key, subject = ec.generate_private_key(ec.SECP256R1()), _subject("farwatch authority")
    uses = dict.fromkeys((*_OTHER_USES, "encipher_only", "decipher_only"), False)
    builder = _builder(subject, subject, key, _AUTHORITY_LIFE)
    builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
    builder = builder.add_extension(x509.KeyUsage(key_cert_sign=True, crl_sign=True, **uses), critical=True)
    _save(folder / AUTHORITY, builder.sign(key, hashes.SHA256()), folder / AUTHORITY_KEY, key)


def _make_certificate(authority_dir: Path, server_dir: Path, names: Collection[x509.GeneralName]) -> None:
    try:
        authority = x509.load_pem_x509_certificate((authority_dir / AUTHORITY).read_bytes())
        signer = serialization.load_pem_private_key((authority_dir / AUTHORITY_KEY).read_bytes(), None)
    except (FileNotFoundError, ValueError, TypeError):
        signer = None
    if not isinstance(signer, ec.EllipticCurvePrivateKey):
        files = f"{AUTHORITY} and {AUTHORITY_KEY}"
        raise InputError(f"{authority_dir}: the broker needs a new certificate, so put {files} back as they were made")
    key = ec.generate_private_key(ec.SECP256R1())
    builder = _builder(_subject("farwatch broker"), authority.subject, key, _CERTIFICATE_LIFE)
    for extension in (
        x509.SubjectAlternativeName(sorted(names, key=str)),
        x509.BasicConstraints(ca=False, path_length=None),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    ):
        builder = builder.add_extension(extension, critical=False)
    _save(server_dir / CERTIFICATE, builder.sign(signer, hashes.SHA256()), server_dir / CERTIFICATE_KEY, key)


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, life: timedelta
) -> x509.CertificateBuilder:
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
    builder = builder.not_valid_before(_EPOCH).not_valid_after(datetime.now(timezone.utc) + life)
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _save(path: Path, certificate: x509.Certificate, key_path: Path, key: ec.EllipticCurvePrivateKey) -> None:
    pem = serialization.Encoding.PEM
    path.unlink(missing_ok=True)  # an interrupted run must not leave it beside another's key
    write_whole(key_path, key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    write_whole(path, certificate.public_bytes(pem), 0o644)


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _name_of(host: str) -> x509.GeneralName:
    with contextlib.suppress(ValueError):
        return x509.IPAddress(ipaddress.ip_address(host))
    try:
        name = host.lower().encode("idna").decode()
    except UnicodeError:
        name = ""
    if not name or set(name) & set("/: @"):
        raise InputError(f"{host!r} is neither a host's name nor its address")
    return x509.DNSName(name)
