"""Certificates for servers and clients on loopback."""

import subprocess

from support import needs


def self_signed(folder, name):
    """Return the paths of a certificate, which is its own authority, and of its key."""
    openssl = needs.program("openssl", "apt-get install openssl")
    request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key -out {name}.pem"
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([openssl, *request.split(), *names], cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.pem", folder / f"{name}.key"
