"""Installed packages and root's folder of unpacked wheels, as data. Nothing here imports or runs what they hold."""

import compileall
import csv
import hashlib
import os
import platform
import shutil
import sys
import zipfile
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import BinaryIO

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol.documents import digest_of
from farwatch.edge.protocol.software import PROJECT, LockedPackage, Package, Platform, SignedFile
from farwatch.edge.system.files import sync

_SPARE_BYTES = 50 << 20  # for the new kernels, and for the outbox


def this_platform() -> Platform:
    glibc = os.confstr("CS_GNU_LIBC_VERSION") or ""
    python = ".".join(map(str, sys.version_info[:3]))
    return Platform(python=python, machine=platform.machine(), glibc_minor=int(glibc.split(".")[1]))


def describe(found: Distribution, target: Platform, extras: Iterable[str] = ()) -> Package:
    name, version = canonicalize_name(found.metadata["Name"]), found.version
    record = csv.reader((found.read_text("RECORD") or "").splitlines())
    files = sorted(f"{row[0]} {row[1]}" for row in record if len(row) > 1 and row[1] and _is_as_built(row[0]))
    contents = digest_of("\n".join([name, version, *files]).encode())
    requires = []
    for requirement in map(Requirement, found.requires or ()):
        marker, requirement.marker = requirement.marker, None
        if marker is None or any(marker.evaluate(_markers(target) | {"extra": extra}) for extra in ("", *extras)):
            requires.append(str(requirement))
    return Package(name=name, version=version, contents=contents, requires=tuple(requires))


def installed(path: Iterable[str | Path]) -> dict[str, Distribution]:
    """By name. Of two, the one that `import` would find."""
    found: dict[str, Distribution] = {}
    for each in distributions(path=[*map(str, path)]):
        if name := each.metadata["Name"]:
            found.setdefault(canonicalize_name(name), each)
    return found


def in_use(found: Mapping[str, Distribution], target: Platform) -> tuple[Package, ...]:
    """farwatch, and then all that it needs."""
    packages: dict[str, Package] = {}
    names = [PROJECT]
    for name in names:
        if name in found and name not in packages:
            packages[name] = describe(found[name], target)
            names += [canonicalize_name(Requirement(text).name) for text in packages[name].requires]
    return tuple(packages.values())


def _is_as_built(path: str) -> bool:
    """An installer adds, moves or rewrites the others."""
    top = path.partition("/")[0]
    return not (top == ".." or top.endswith((".dist-info", ".data")) or path.endswith(".pyc"))


def _markers(target: Platform) -> dict[str, str]:
    return {
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": target.machine,
        "platform_python_implementation": "CPython",
        "implementation_name": "cpython",
        "implementation_version": target.python,
        "python_full_version": target.python,
        "python_version": target.python.rpartition(".")[0],
    }


class WheelStore:
    """A version is a list of its wheels, laid over the software that was installed by hand."""

    def __init__(self, folder: Path, base_path: Sequence[str]) -> None:
        self.platform = this_platform()
        self._folder, self._base_path, self._base = folder, base_path, installed(base_path)

    def lacks(self, package: Package) -> bool:
        return not (self._is_in_base(package) or (self._folder / package.contents).is_dir())

    def path_for(self, version: Iterable[Package]) -> list[Path]:
        """For PYTHONPATH, under which no .pth file is run."""
        return [self._folder / package.contents for package in version if not self._is_in_base(package)]

    def packages_of(self, version: Iterable[Package] = ()) -> tuple[Package, ...]:
        return in_use(installed([*self.path_for(version), *self._base_path]), self.platform)

    def add(self, package: LockedPackage, wheel: SignedFile, source: BinaryIO) -> None:
        """Only root's own copy is checked and unpacked, since the daemon could change the original meanwhile."""
        copy, draft = self._folder / "draft.whl", self._folder / "draft"
        self._folder.mkdir(exist_ok=True)
        self._check_room(wheel.size)
        digest, left = hashlib.sha256(), wheel.size
        with copy.open("wb") as target:
            while block := source.read(min(left, 1 << 20)):
                digest.update(block)
                left -= target.write(block)
        if digest.hexdigest() != wheel.sha256:
            raise FarwatchError(f"the wheel of {package.name} does not match its signed hash")
        try:
            self._unpack(copy, draft)
            found = installed([draft]).get(package.name)
            is_right = found is not None and describe(found, self.platform).contents == package.contents
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError):
            is_right = False
        if not is_right:
            raise FarwatchError(f"the wheel of {package.name} is broken, or not the one that was locked")
        final = self._folder / package.contents
        compileall.compile_dir(draft, ddir=final, quiet=2, force=True)  # it parses, and runs nothing
        copy.unlink()
        os.sync()
        draft.rename(final)
        sync(self._folder)

    def keep_only(self, kept: Collection[Package]) -> None:
        """A folder loses its name first, so that a power cut leaves no half of one that counts as whole."""
        names, draft = {package.contents for package in kept}, self._folder / "draft"
        (self._folder / "draft.whl").unlink(missing_ok=True)
        shutil.rmtree(draft, ignore_errors=True)
        for folder in [path for path in self._folder.glob("*") if path.name not in names]:
            folder.rename(draft)
            sync(self._folder)
            shutil.rmtree(draft)

    def _unpack(self, wheel: Path, folder: Path) -> None:
        """zipfile makes only plain files, with no mode bits, and only inside the folder."""
        with zipfile.ZipFile(wheel) as archive:
            self._check_room(2 * sum(entry.file_size for entry in archive.infolist()))  # with the bytecode
            archive.extractall(folder)
        for library in [*folder.glob("*.data/purelib"), *folder.glob("*.data/platlib")]:
            shutil.copytree(library, folder, dirs_exist_ok=True)

    def _check_room(self, size: int) -> None:
        if (free := shutil.disk_usage(self._folder).free) < (needed := size + _SPARE_BYTES):
            raise FarwatchError(f"the disk is too full: it needs {needed / 1e6:.0f} MB, and has {free / 1e6:.0f}")

    def _is_in_base(self, package: Package) -> bool:
        found = self._base.get(package.name)
        return found is not None and describe(found, self.platform).contents == package.contents
