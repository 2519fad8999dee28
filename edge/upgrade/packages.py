"""Installed packages and wheels, as data. Nothing here imports or runs what they hold."""

import csv
import os
import platform
import sys
from collections.abc import Iterable, Mapping
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from farwatch.edge.protocol.documents import digest_of
from farwatch.edge.protocol.software import PROJECT, Package, Platform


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
