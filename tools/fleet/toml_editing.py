"""Change values in a TOML file, and keep every byte that the change does not concern.

Edits are splices of the text. tomlkit's own would give a comment to the table above it, and delete it with that table.
"""

import codecs
import contextlib
import difflib
import functools
import itertools
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomlkit

from farwatch.edge.config.loading import MAX_CONFIG_BYTES, Layer, parse_toml, read_text
from farwatch.edge.errors import InputError
from farwatch.edge.system.files import write_whole
from farwatch.tools.fleet.toml_layout import Key, Node, TextSpan, items_of, statements, with_inline_keys

_BREAK = r"\r\n|\r(?!\n)|\n"
_REST_OF_LINE = re.compile(rf"[ \t]*,?[ \t]*(?:#[^\r\n]*)?(?P<end>{_BREAK}|\Z)")
# Comments that touch the table above, and not the one below, are the upper one's.
_CLOSING_COMMENTS = re.compile(rf"(?:(?:{_BREAK})[ \t]*#[^\r\n]*)+(?=(?:{_BREAK})[ \t]*[\r\n]|\s*\Z)")
_COMMA = re.compile(r"\s*,[ \t]*")


class StaleFileError(InputError):
    """The file is no longer what an edit was based on."""


class TomlFile:
    """Edits stay in memory until `save`."""

    def __init__(self, path: Path, most_bytes: int = MAX_CONFIG_BYTES) -> None:
        self._path, self._most_bytes = path, most_bytes
        self._original = self._text = read_text(path, most_bytes)
        self.values: Layer = parse_toml(self._text, path)

    def edit(self, table: Key, edits: Mapping[Key, Any], renames: Mapping[Key, str] | None = None) -> None:
        """Keys are under `table`. None removes a key or a table, and a dict replaces a table.

        Removals come first, then the new names, all at once, and then the new values.
        """
        text, values = self._text, self.values
        for key in (table + key for key, value in edits.items() if value is None):
            text, values = _remove(text, key, keep=table), _put(values, key, None)
        moves = {table + key: name for key, name in (renames or {}).items()}
        moved = {(*key[:-1], name): _get(values, key) for key, name in moves.items()}
        text = _rename(text, moves)
        for key, value in [*dict.fromkeys(moves).items(), *moved.items()]:
            values = _put(values, key, value)
        for key, value in ((table + key, _plain(value)) for key, value in edits.items() if value is not None):
            for inner_key, old, new in _differences(key, _get(values, key), value):
                text = _remove(text, inner_key, keep=key) if new is None else _set(text, inner_key, old, new)
            values = _put(values, key, value)
        with contextlib.suppress(InputError):
            if _filled(written := parse_toml(text, self._path)) == _filled(values):
                self._text, self.values = text, written
                return
        raise InputError(f"{self._path}: this edit does not fit the file as it is laid out, so make it by hand")

    def save(self) -> None:
        """Keep the file's byte-order mark, mode and owner too."""
        if read_text(self._path, self._most_bytes) != self._original:
            raise StaleFileError(f"{self._path} was changed just now by something else, so try again")
        path = self._path.resolve()
        status, encoding = path.stat(), "utf-8-sig" if path.read_bytes().startswith(codecs.BOM_UTF8) else "utf-8"
        write_whole(path, self._text.encode(encoding), stat.S_IMODE(status.st_mode))
        with contextlib.suppress(PermissionError):
            os.chown(path, status.st_uid, status.st_gid)


def _differences(key: Key, old: Any, new: Any) -> Iterator[tuple[Key, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in new | old:
            yield from _differences((*key, name), old.get(name), new.get(name))
    elif old != new:
        yield key, old, new


def _set(text: str, key: Key, old: Any, new: Any) -> str:
    if node := next((node for node in with_inline_keys(statements(text)) if node.key == key and node.value), None):
        return _replace(text, node, old, new)
    return _add(_remove(text, key), key, new)


def _replace(text: str, node: Node, old: Any, new: Any) -> str:
    """Of an array, only the items that differ, so that a polygon keeps its lines and its corners' comments."""
    assert node.value
    if not (isinstance(old, list) and isinstance(new, list) and old and new):
        return text if old == new else _splice(text, node.value, _spelt(new))
    items = items_of(text, node)
    lead = _lead(text, items[-1].span.start)
    gap = " " if lead is None else _newline(text) + lead
    expected = _floats(_moved_like(old, new))
    changes = difflib.SequenceMatcher(None, [*map(repr, expected)], [*map(repr, _floats(new))], autojunk=False)
    for _, first, stop, new_first, new_stop in reversed(changes.get_opcodes()):  # from the end, so that spans hold
        shared = min(stop - first, new_stop - new_first)
        for item in reversed(items[first + shared : stop]):
            text = _cut(text, item.span)
        added = new[new_first + shared : new_stop]
        if stop < len(items):
            at = items[stop].span.start
            text = _splice(text, TextSpan(at, at), "".join(f"{_spelt(value)},{gap}" for value in added))
        else:
            for value in reversed(added):
                text = _append(text, items[-1], _spelt(value))
        for offset in reversed(range(shared)):
            text = _replace(text, items[first + offset], old[first + offset], new[new_first + offset])
    return text


def _moved_like(old: list[Any], new: list[Any]) -> list[Any]:
    """If a polygon was dragged as a whole, its old corners at their new places. Otherwise `old` itself."""
    is_polygon = all(
        isinstance(item, list) and len(item) == 2 and all(isinstance(value, int | float) for value in item)
        for item in (*old, *new)
    )
    if not is_polygon or any(corner in new for corner in old):
        return old
    shifts = Counter((round(x1 - x0, 4), round(y1 - y0, 4)) for x0, y0 in old for x1, y1 in new)
    (across, down), _ = shifts.most_common(1)[0]
    places = {(round(x - across, 4), round(y - down, 4)): [x, y] for x, y in new}
    return [places.get((round(x, 4), round(y, 4)), [x, y]) for x, y in old]


def _add(text: str, key: Key, value: Any) -> str:
    """Beside the nearest relative that the file has, and in its style."""
    lines = statements(text)
    nodes = [*with_inline_keys(lines)]
    holders = [node for node in nodes if node.value and _starts(key, node.key)]
    if holders and (holder := holders[-1]).value:  # an inline table, to which nothing outside it may add
        pair = _pair(key[len(holder.key) :], value)
        if holder.children:
            return _append(text, holder.children[-1], pair)
        return _splice(text, TextSpan(holder.value.start + 1, holder.value.start + 1), pair)

    def section_end(first: Node) -> int:
        pairs = itertools.takewhile(lambda node: node.value, lines[lines.index(first) + 1 :])
        return _line_end(text, [first, *pairs][-1].span.end)

    table, pairs = (key, value) if isinstance(value, dict) else (key[:-1], {key[-1]: value})
    nearest = max(reversed(lines), key=lambda node: _shared(node.key, table), default=None)
    header = next((node for node in lines if not node.value and node.key == table), None)
    if header:
        return _insert_lines(text, section_end(header), [_pair(key[-1:], value)])
    if nearest and nearest.value and _shared(nearest.key, table) > len(nearest.table):  # dotted keys define it
        return _insert_lines(text, _line_end(text, nearest.span.end), [_pair(key[len(nearest.table) :], value)])
    if not table:
        return _pair(key, value) + _newline(text) + text
    end = section_end(nearest) if nearest else len(text)
    comments = _CLOSING_COMMENTS.match(text, end)
    block = [f"[{_dotted(table)}]", *(_pair((name,), inner) for name, inner in pairs.items())]
    return _insert_lines(text, comments.end() if comments else end, [""] * bool(lines) + block)


def _remove(text: str, key: Key, keep: Key = ()) -> str:
    """A comment at the end of a removed line goes with it. One on a line of its own stays, and so does `keep`."""
    nodes = [*with_inline_keys(statements(text))]
    doomed = [node for node in nodes if _starts(node.key, key) and len(node.table) < len(key)]
    headed = [node for node in statements(text) if _starts(node.table, key)]
    is_kept = any(_starts(node.key, keep) and not _starts(node.key, key) for node in nodes)
    for node in sorted(doomed + headed, key=lambda node: node.span, reverse=True):
        if is_kept or not keep or node is not doomed[0]:
            text = _cut(text, node.span)
        else:
            stub = _pair(keep[len(node.table) :], {}) if node.value else f"[{_dotted(keep)}]"
            text = _splice(text, node.span, stub)
    return text


def _rename(text: str, names: Mapping[Key, str]) -> str:
    splices = [
        (node.names[len(key) - len(node.table) - 1], _dotted((name,)))
        for node in with_inline_keys(statements(text))
        for key, name in names.items()
        if _starts(node.key, key) and len(node.table) < len(key)
    ]
    return functools.reduce(lambda text, splice: _splice(text, *splice), sorted(splices, reverse=True), text)


def _cut(text: str, span: TextSpan) -> str:
    """With its lines, if it has them to itself, and otherwise with one comma."""
    lead, rest = _lead(text, span.start), _REST_OF_LINE.match(text, span.end)
    if lead is not None and rest:
        return _splice(text, TextSpan(span.start - len(lead), rest.end()), "")
    if comma := _COMMA.match(text, span.end):
        return _splice(text, TextSpan(span.start, comma.end()), "")
    before = text[: span.start].rstrip(" \t")
    return _splice(text, TextSpan(len(before) - 1 if before.endswith(",") else span.start, span.end), "")


def _append(text: str, last: Node, item: str) -> str:
    """To an array or an inline table."""
    lead, rest, end = _lead(text, last.span.start), _REST_OF_LINE.match(text, last.span.end), last.span.end
    if lead is None or rest is None:
        return _splice(text, TextSpan(end, end), f", {item}")
    text = _insert_lines(text, rest.start("end"), [f"{lead}{item},"])
    return text if _COMMA.match(text, end) else _splice(text, TextSpan(end, end), ",")


def _insert_lines(text: str, line_end: int, lines: list[str]) -> str:
    newline = _newline(text[line_end:] or text)
    if line_end == len(text) and text[-1:] in "\r\n":
        return text + "".join(line + newline for line in lines)
    return _splice(text, TextSpan(line_end, line_end), "".join(newline + line for line in lines))


def _splice(text: str, span: TextSpan, new: str) -> str:
    return text[: span.start] + new + text[span.end :]


def _lead(text: str, at: int) -> str | None:
    """The indent, or None if something else is on the line before `at`."""
    before = text[:at].rstrip(" \t")
    return text[len(before) : at] if before[-1:] in "\r\n" else None


def _line_end(text: str, at: int) -> int:
    rest = _REST_OF_LINE.match(text, at)
    return rest.start("end") if rest else at


def _newline(text: str) -> str:
    return found[0] if (found := re.search(_BREAK, text)) else "\n"


def _pair(key: Key, value: Any) -> str:
    return f"{_dotted(key)} = {_spelt(value)}"


def _dotted(key: Key) -> str:
    return tomlkit.key(key).as_string()


def _spelt(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(_pair((name,), inner) for name, inner in value.items())}}}"
    return f"[{', '.join(map(_spelt, value))}]" if isinstance(value, list) else tomlkit.item(value).as_string()


def _starts(key: Key, start: Key) -> bool:
    return key[: len(start)] == start


def _shared(one: Key, other: Key) -> int:
    return max(length for length in range(len(other) + 1) if _starts(one, other[:length]))


def _get(values: Any, key: Key) -> Any:
    return functools.reduce(lambda table, name: table.get(name) if isinstance(table, dict) else None, key, values)


def _put(values: Any, key: Key, value: Any) -> Any:
    """A copy with the value, or without the key."""
    if not key:
        return value
    table = values if isinstance(values, dict) else {}
    changed = table | {key[0]: _put(table.get(key[0]), key[1:], value)}
    return {name: inner for name, inner in changed.items() if inner is not None}


def _filled(layer: Layer) -> Layer:
    """Without its empty tables, which a file need not spell out."""
    inner = {name: _filled(value) if isinstance(value, dict) else value for name, value in layer.items()}
    return {name: value for name, value in inner.items() if value != {}}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    return [_plain(inner) for inner in value] if isinstance(value, list | tuple) else value


def _floats(value: Any) -> Any:
    """So that 1 and 1.0 compare alike as text."""
    return [*map(_floats, value)] if isinstance(value, list) else float(value) if isinstance(value, int) else value
