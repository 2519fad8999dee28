"""Root's folder of unpacked wheels. A version is a list of them, laid over the software that was installed by hand."""

import compileall
import hashlib
import os
import shutil
import zipfile
import zlib
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol.software import LockedPackage, Package, SignedFile
from farwatch.edge.system.files import sync
from farwatch.edge.upgrade import packages

_SPARE_BYTES = 50 << 20  # for the new kernels, and for the outbox


class WheelStore:
    def __init__(self, folder: Path, base_path: Sequence[str]) -> None:
        self.platform = packages.this_platform()
        self._folder, self._base_path, self._base = folder, base_path, packages.installed(base_path)

    def lacks(self, package: Package) -> bool:
        return not (self._is_in_base(package) or (self._folder / package.contents).is_dir())

    def path_for(self, version: Iterable[Package]) -> list[Path]:
        """For PYTHONPATH, under which no .pth file is run."""
        return [self._folder / package.contents for package in version if not self._is_in_base(package)]

    def packages_of(self, version: Iterable[Package] = ()) -> tuple[Package, ...]:
        return packages.in_use(packages.installed([*self.path_for(version), *self._base_path]), self.platform)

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
            found = packages.installed([draft]).get(package.name)
            is_right = found is not None and packages.describe(found, self.platform).contents == package.contents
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
        return found is not None and packages.describe(found, self.platform).contents == package.contents
