"""Gives each event one label from its close-ups, within a budget of looks."""

import math
import sys
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from farwatch.edge.errors import InputError
from farwatch.tools.identify.labels import LABELS, UNKNOWN, Label, Part

if TYPE_CHECKING:
    from farwatch.tools.identify.classifier import Classifier

MOST_LOOKS = 4
"""At one event. Each takes about a fifth of a second."""
MOST_EVENTS = 10_000

_FIRST_LOOKS = 2
_NEARER = 1.4
_TELLING_PX, _PLAIN_PX = 50, 128  # a close-up is 1.8 times its target, so these are targets of 28 and 71 pixels

# Routes may ignore wildlife, so calling an intruder that is the worst mistake, and it takes the most evidence.
_INTRUDERS: tuple[Label, ...] = ("person", "vehicle")
_WILDLIFE: tuple[Label, ...] = ("animal", "bird")
_LEAST_FOR_INTRUDER, _LEAST_FOR_CRAFT, _LEAST_FOR_WILDLIFE = 0.6, 0.7, 0.75
_HINT_OF_INTRUDER = 0.25


class Look(NamedTuple):
    side_px: int
    chances: dict[Label, float]

    @property
    def weight(self) -> float:
        """A close-up that missed its target, or is tiny, has little say."""
        return min(self.side_px, _PLAIN_PX) * (1.05 - self.chances[UNKNOWN])


@dataclass
class _Examination:
    looks: list[Look] = field(default_factory=list)
    label: Label = UNKNOWN

    def wants(self, side_px: int) -> bool:
        """The last look is kept for a target that has come nearer."""
        if len(self.looks) < _FIRST_LOOKS:
            return True
        if side_px >= _NEARER * max(look.side_px for look in self.looks):
            return len(self.looks) < MOST_LOOKS
        return self.label == UNKNOWN and side_px >= _TELLING_PX and len(self.looks) < MOST_LOOKS - 1


class Labeller:
    """For one thread. It remembers the latest `MOST_EVENTS` events."""

    def __init__(self, classifier: "Classifier") -> None:
        self._classifier = classifier
        self._events: OrderedDict[Hashable, _Examination] = OrderedDict()

    def label(self, key: Hashable, jpeg: bytes, part: Part | None = None) -> Label:
        """Take any close-up of the event that `key` names, or that `part` of a picture, and return its label so far.

        A label may change, but never back to unknown. A picture that cannot be used changes nothing.
        """
        event = self._events.setdefault(key, _Examination())
        self._events.move_to_end(key)
        if len(self._events) > MOST_EVENTS:
            self._events.popitem(last=False)
        picture = self._classifier.open(jpeg, part)
        if picture and event.wants(max(picture.size)):
            chances = dict(zip(LABELS, self._classifier.chances(picture), strict=True))
            event.looks.append(Look(max(picture.size), chances))
            if (label := label_of(event.looks)) != UNKNOWN:
                event.label = label
        return event.label


def load_labeller(folder: Path | None, threads: int = 1) -> Labeller:
    """Without a folder, the model is downloaded once. An `InputError` says what is missing."""
    try:
        from farwatch.tools.identify.classifier import Classifier
    except ModuleNotFoundError as error:
        install = f'{sys.executable} -m pip install ".[identify]"'
        raise InputError(f"labels need {error.name}; in the farwatch checkout, run: {install}") from None
    return Labeller(Classifier(folder, threads))


def label_of(looks: Sequence[Look]) -> Label:
    # One plain sight of an intruder outweighs any number of animals, as when someone drives a herd.
    plain_intruders = [look for look in looks if _intruder_chance(look.chances) >= _LEAST_FOR_WILDLIFE]
    chances = _pooled(looks)
    best = max(LABELS, key=chances.__getitem__)
    if best in _WILDLIFE and plain_intruders:
        return label_of(plain_intruders)
    if _intruder_chance(chances) >= _LEAST_FOR_INTRUDER:  # a rider is something of both
        return max(_INTRUDERS, key=chances.__getitem__)
    if best not in _WILDLIFE:
        return best if chances[best] >= _LEAST_FOR_CRAFT else UNKNOWN
    is_telling = max(look.side_px for look in looks) >= _TELLING_PX
    has_hint = any(_intruder_chance(look.chances) >= _HINT_OF_INTRUDER for look in looks)
    return best if chances[best] >= _LEAST_FOR_WILDLIFE and is_telling and not has_hint else UNKNOWN


def _intruder_chance(chances: dict[Label, float]) -> float:
    return sum(chances[label] for label in _INTRUDERS)


def _pooled(looks: Sequence[Look]) -> dict[Label, float]:
    """A weighted geometric mean. Close-ups of one target are alike, so more of them must not add up to certainty."""
    total = sum(look.weight for look in looks)
    means = {label: math.prod(look.chances[label] ** (look.weight / total) for look in looks) for label in LABELS}
    return {label: mean / sum(means.values()) for label, mean in means.items()}
