"""What the import rules cannot say of the folders."""

from pathlib import Path

import pytest
import tomlkit

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(("folder", "most"), [("edge", 5), ("tools", 6)])
def test_few_files_lie_loose(folder, most):
    assert 0 < len([*(ROOT / folder).glob("*.py")]) <= most


def test_every_folder_of_tests_mirrors_one_of_the_source():
    folders = {path.parent.relative_to(ROOT / "tests") for path in (ROOT / "tests").rglob("test_*.py")}
    assert [folder for folder in folders if not (ROOT / folder).is_dir()] == [Path("stored")]  # of earlier versions


def test_every_package_is_installed():
    listed = tomlkit.parse((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent for top in ("edge", "kernels", "tools") for path in (ROOT / top).rglob("*.py")}
    assert {".".join(("farwatch", *folder.relative_to(ROOT).parts)) for folder in folders} - {*listed} == set()
