"""Wheels to order: tiny ones, and ones derived from a real one."""

import base64
import hashlib
import re
import zipfile

TRY_OUT = {"farwatch/edge/commands/try_out.py": ""}


def tiny_wheel(folder, name="farwatch", version="2.0", files=None, requires=(), tag="py3-none-any"):
    metadata = "".join(
        [
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            *(f"Requires-Dist: {need}\n" for need in requires),
        ]
    )
    about = {"METADATA": metadata, "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n"}
    files = (TRY_OUT if name == "farwatch" else {f"{name}.py": ""}) | (files or {})
    return _write(folder / f"{name}-{version}-{tag}.whl", files, about)


def derived_wheel(real, folder, version, appended=None, requires=()):
    """`appended` is code for the end of files, by their paths under farwatch/."""
    with zipfile.ZipFile(real) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    about = {name.partition("/")[2]: files.pop(name) for name in [*files] if ".dist-info/" in name}
    heading = "".join([f"Version: {version}", *(f"\nRequires-Dist: {need}" for need in requires)])
    about["METADATA"] = re.sub(r"(?m)^Version: .*", heading, about["METADATA"].decode(), count=1)
    for name, code in (appended or {}).items():
        files[f"farwatch/{name}"] += f"\n{code}\n".encode()
    return _write(folder / f"farwatch-{version}-py3-none-any.whl", files, about)


def _write(path, files, about):
    folder = "-".join(path.name.split("-")[:2]) + ".dist-info"
    files = files | {f"{folder}/{name}": text for name, text in about.items() if name != "RECORD"}
    files = {name: text if isinstance(text, bytes) else text.encode() for name, text in files.items()}
    hashes = {
        name: base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=") for name, data in files.items()
    }
    record = [f"{name},sha256={hashes[name].decode()},{len(data)}\n" for name, data in files.items()]
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (files | {f"{folder}/RECORD": "".join([*record, f"{folder}/RECORD,,\n"])}).items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)  # with no date, so that it repeats
    return path
