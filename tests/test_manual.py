"""`make docs` checks the links inside the manual. These check the ways into it."""

import pkgutil
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = (".ci", "edge", "firmware_config", "kernels", "systemd", "tests", "tools")
# Not after a slash, where it would be part of another project's address.
REFERENCE = re.compile(rb"(?<![\w/])docs/[\w/-]+\.(?:md|jpg|png|svg)(?:#[\w-]+)?")


def references(path):
    return {match.decode() for match in REFERENCE.findall(path.read_bytes())}


def exists(reference):
    name, _, anchor = reference.partition("#")
    page = ROOT / name
    return page.is_file() and (not anchor or anchor in anchors(page))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_page_and_heading_named_outside_the_manual_exists():
    paths = [*ROOT.iterdir(), *(path for folder in FOLDERS for path in (ROOT / folder).rglob("*"))]
    files = [path for path in paths if path.is_file() and "__pycache__" not in path.parts]
    broken = [f"{path.relative_to(ROOT)}: {name}" for path in files for name in references(path) if not exists(name)]
    assert broken == []


def test_the_readme_lists_every_page():
    pages = {path.relative_to(ROOT).as_posix() for path in (ROOT / "docs").rglob("*.md")}
    assert pages
    assert pages - references(ROOT / "README.md") == set()


def test_every_python_name_in_the_manual_exists():
    text = "\n".join(page.read_text("utf-8") for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md")))
    names = set(re.findall(r"\bfarwatch\.(?:edge|kernels|tools)(?:\.\w+)*", text))
    for module, imported in re.findall(r"^from (farwatch\S*) import (.+)", text, re.MULTILINE):
        names |= {f"{module}.{name}" for name in imported.split(", ")}
    assert {"farwatch.edge.Detector", "farwatch.edge.errors.InputError", "farwatch.tools.fleet.plan"} <= names
    for name in names:
        pkgutil.resolve_name(name)
