"""Locks a wheel and all that it needs on one device. What the device has is kept wherever it will do."""

import importlib.metadata
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from io import BytesIO
from pathlib import Path

from packaging import tags
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename

from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.protocol.software import MAX_PACKAGES, PROJECT, LockedPackage, Package, Platform, Software
from farwatch.edge.upgrade.wheels import describe
from farwatch.tools.fleet.feeding import read_signed_file

_TRY_OUT = "farwatch/edge/commands/try_out.py"


class Wheel:
    """Read once, so that what is sent is what was signed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file, self.content = read_signed_file(path)
        try:
            self.name, self.version, _, self._tags = parse_wheel_filename(path.name)
        except ValueError:
            raise InputError(
                f"{path}: this is not the name of a wheel, such as `pip wheel --no-deps .` makes"
            ) from None
        try:
            archive = zipfile.ZipFile(BytesIO(self.content))
            self.names = archive.namelist()
            (about,) = {name.partition("/")[0] for name in self.names if name.partition("/")[0].endswith(".dist-info")}
            self._distribution = importlib.metadata.PathDistribution(zipfile.Path(archive, f"{about}/"))
            is_whole = archive.testzip() is None and bool(self._distribution.read_text("RECORD"))
            is_whole = is_whole and canonicalize_name(self._distribution.metadata["Name"] or "") == self.name
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, KeyError):
            is_whole = False
        if not is_whole:
            raise InputError(f"{path}: this wheel is damaged, or was cut short")

    def fits(self, target: Platform) -> bool:
        pythons = SpecifierSet(self._distribution.metadata["Requires-Python"] or "")
        return pythons.contains(target.python) and not self._tags.isdisjoint(_tags_of(target))

    def locked(self, target: Platform, extras: Collection[str] = ()) -> LockedPackage:
        try:
            return LockedPackage(**dict(describe(self._distribution, target, extras)), wheel=self.file)
        except ValueError as error:
            raise InputError(f"{self.path}: its metadata is malformed: {str(error).splitlines()[0]}") from None


class Locker:
    """Looks for a dependency beside the wheel, and then asks pip, which never builds one."""

    def __init__(self, path: Path) -> None:
        self.wheel = Wheel(path)
        if self.wheel.name != PROJECT:
            raise InputError(f"{path}: this is a wheel of {self.wheel.name}, not of {PROJECT}")
        if _TRY_OUT not in self.wheel.names:
            raise InputError(f"{path}: this release is too old to be installed through the broker")
        self.contents = {self.wheel.file.sha256: self.wheel.content}
        self._found: dict[tuple[str, str, Platform], Wheel] = {}
        self._locks: dict[object, tuple[LockedPackage, ...]] = {}

    def lock(self, software: Software) -> tuple[LockedPackage, ...]:
        if (case := (software.platform, software.packages)) not in self._locks:
            try:
                self._locks[case] = self._resolve(*case)
            except InputError:
                raise
            except ValueError:  # the report is not trusted
                raise FarwatchError("its list of packages is malformed") from None
        return self._locks[case]

    def _resolve(self, target: Platform, present: Collection[Package]) -> tuple[LockedPackage, ...]:
        if not self.wheel.fits(target):
            raise FarwatchError(f"the wheel is not for its Python {target.python} on {target.machine}")
        chosen = {package.name: LockedPackage(**dict(package)) for package in present}
        chosen[PROJECT] = self.wheel.locked(target)
        for _ in range(MAX_PACKAGES):
            needs = _needs(chosen)
            if (name := next((name for name in needs if not _meets(chosen.get(name), needs[name])), None)) is None:
                return tuple(chosen[name].model_copy(update={"requires": ()}) for name in needs)
            wheel = self._find(name, needs[name], target)
            chosen[name] = wheel.locked(target, {extra for need in needs[name] for extra in need.extras})
            self.contents[wheel.file.sha256] = wheel.content
        raise FarwatchError("the wheel's requirements contradict each other")

    def _find(self, name: str, needs: list[Requirement], target: Platform) -> Wheel:
        versions = SpecifierSet(",".join(str(need.specifier) for need in needs))
        if (case := (name, str(versions), target)) not in self._found:
            wheel = _best_in(self.wheel.path.parent, name, versions, target) or _download(name, versions, target)
            self._found[case] = wheel
        return self._found[case]


def _needs(chosen: Mapping[str, Package]) -> dict[str, list[Requirement]]:
    """What is asked of each package, from farwatch outwards. One that must be replaced has no say."""
    needs = defaultdict[str, list[Requirement]](list, {PROJECT: []})
    names = [PROJECT]
    for name in names:
        if _meets(chosen.get(name), needs[name]):
            for need in map(Requirement, chosen[name].requires):
                if (other := canonicalize_name(need.name)) not in needs:
                    names.append(other)
                needs[other].append(need)
    return needs


def _meets(package: Package | None, needs: list[Requirement]) -> bool:
    return package is not None and all(need.specifier.contains(package.version, prereleases=True) for need in needs)


def _best_in(folder: Path, name: str, versions: SpecifierSet, target: Platform) -> Wheel | None:
    named = (path for path in folder.glob("*.whl") if canonicalize_name(path.name.partition("-")[0]) == name)
    fitting = (wheel for wheel in map(Wheel, sorted(named)) if wheel.version in versions and wheel.fits(target))
    return max(fitting, key=lambda wheel: wheel.version, default=None)


def _download(name: str, versions: SpecifierSet, target: Platform) -> Wheel:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
        command += [f"--dest={folder}", f"--python-version={target.python}", "--implementation=cp"]
        command += [f"--platform={platform}" for platform in _platforms_of(target)]
        subprocess.run([*command, f"{name}{versions}"], stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if wheel := _best_in(Path(folder), name, versions, target):
            return wheel
    wanted = f"{name}{versions} for Python {target.python} on {target.machine}"
    raise FarwatchError(f"pip finds no wheel of {wanted}: put one beside farwatch's")


def _platforms_of(target: Platform) -> list[str]:
    names = [f"manylinux_2_{minor}" for minor in range(target.glibc_minor, 4, -1)]
    return [f"{name}_{target.machine}" for name in (*names, "manylinux2014", "manylinux2010", "manylinux1", "linux")]


def _tags_of(target: Platform) -> Iterator[tags.Tag]:
    version, platforms = (3, int(target.python.split(".")[1])), _platforms_of(target)
    interpreter = f"cp{version[0]}{version[1]}"
    yield from tags.cpython_tags(version, [interpreter], platforms)
    yield from tags.compatible_tags(version, interpreter, platforms)
