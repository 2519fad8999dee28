"""Where each header, key and value lies in the text of a valid TOML file, which no parser tells."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import tomlkit

Key = tuple[str, ...]
"""The path to a value, such as ("zones", "gate", "polygon")."""

_STRING = r'"(?:[^"\\]|\\.)*"' + r"|'[^']*'"
_LONG_STRING = r'"""(?:[^\\]|\\.)*?"{3,5}' + r"|'''.*?'{3,5}"
_NAME = re.compile(rf"[ \t]*([\w-]+|{_STRING})[ \t]*(\.?)")
_SCALAR = re.compile(rf"{_LONG_STRING}|{_STRING}|[^\s,\]}}#]+(?: [0-9][^\s,\]}}#]*)?", re.DOTALL)  # a date has a space
_BRACKET = re.compile(rf"([\[{{])|([\]}}])|{_LONG_STRING}|{_STRING}|#[^\r\n]*", re.DOTALL)  # or what may hide one
_BETWEEN = re.compile(r"(?:[\s,]|#[^\r\n]*)*")


class TextSpan(NamedTuple):
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Node:
    """A header, a key with its value, or an item of an array."""

    span: TextSpan
    key: Key = ()
    """From the top of the file. An item has its array's."""
    names: tuple[TextSpan, ...] = ()
    """Of the end of `key` that is spelt here."""
    value: TextSpan | None = None
    """A header has none."""
    children: tuple["Node", ...] = ()
    """Of an inline table. An array's are most of a fleet file and seldom wanted, so `items_of` finds them."""

    @property
    def table(self) -> Key:
        """The start of `key` that is not spelt here."""
        return self.key[: len(self.key) - len(self.names)]


@functools.lru_cache(maxsize=1)  # one edit asks several times
def statements(text: str) -> tuple[Node, ...]:
    """Each header, and each key that starts a line."""
    found: list[Node] = []
    table: Key = ()
    at = _skip(text, 0)
    while at < len(text):
        if text[at] == "[":
            brackets = 2 if text.startswith("[[", at) else 1
            table, names, end = _key(text, at + brackets)
            found.append(Node(TextSpan(at, end + brackets), table, names))
        else:
            found.append(_pair(text, at, table))
        at = _skip(text, found[-1].span.end)
    return tuple(found)


def with_inline_keys(nodes: tuple[Node, ...]) -> Iterator[Node]:
    for node in nodes:
        if node.names:
            yield node
            yield from with_inline_keys(node.children)


def items_of(text: str, array: Node) -> tuple[Node, ...]:
    assert array.value
    return _inside(text, array.value.start, array.key)


def _pair(text: str, start: int, table: Key) -> Node:
    key, names, equals = _key(text, start)
    item = _item(text, _skip(text, equals + 1), table + key)
    return Node(TextSpan(start, item.span.end), item.key, names, item.span, item.children)


def _item(text: str, start: int, key: Key) -> Node:
    span = TextSpan(start, _end_of_brackets(text, start) if text[start] in "[{" else _match(_SCALAR, text, start).end())
    return Node(span, key, value=span, children=_inside(text, start, key) if text[start] == "{" else ())


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for found in _BRACKET.finditer(text, start):
        if not (depth := depth + bool(found[1]) - bool(found[2])):
            break
    return found.end()


def _inside(text: str, start: int, key: Key) -> tuple[Node, ...]:
    children, at = [], _skip(text, start + 1)
    while text[at] not in "]}":
        children.append((_item if text[start] == "[" else _pair)(text, at, key))
        at = _skip(text, children[-1].span.end)
    return tuple(children)


def _key(text: str, start: int) -> tuple[Key, tuple[TextSpan, ...], int]:
    parts = [_match(_NAME, text, start)]
    while parts[-1][2]:
        parts.append(_match(_NAME, text, parts[-1].end()))
    key = tuple(str(tomlkit.value(part[1])) if part[1][0] in "\"'" else part[1] for part in parts)
    return key, tuple(TextSpan(*part.span(1)) for part in parts), parts[-1].end()


def _skip(text: str, start: int) -> int:
    return _match(_BETWEEN, text, start).end()


def _match(pattern: re.Pattern[str], text: str, start: int) -> re.Match[str]:
    match = pattern.match(text, start)
    assert match, "the text was parsed before"
    return match
