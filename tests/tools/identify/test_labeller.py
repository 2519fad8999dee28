"""The rules that make one label of an event's looks. A script stands in for the model."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farwatch.tools.identify import labeller
from farwatch.tools.identify.labeller import MOST_LOOKS, Labeller
from farwatch.tools.identify.labels import LABELS


class ScriptedClassifier:
    """A picture is its side and its chances. What is left over goes to `unknown`."""

    def __init__(self):
        self.sides = []

    def open(self, picture, _part):
        return picture and SimpleNamespace(size=(picture[0], picture[0]), chances=picture[1])

    def chances(self, picture):
        self.sides.append(picture.size[0])
        chances = {"unknown": 1 - sum(picture.chances.values())} | picture.chances
        return [max(chances.get(label, 0), 1e-3) for label in LABELS]


def labels_of(*pictures, classifier=None):
    judge = Labeller(classifier or ScriptedClassifier())
    return [judge.label("event", picture) for picture in pictures]


@pytest.mark.parametrize(
    ("side", "chances", "label"),
    [
        (80, {"person": 0.65}, "person"),
        (80, {"person": 0.5}, "unknown"),
        (80, {"person": 0.4, "vehicle": 0.5}, "vehicle"),
        (80, {"boat": 0.8}, "boat"),
        (80, {"boat": 0.5, "aircraft": 0.4}, "unknown"),
        (80, {"animal": 0.9}, "animal"),
        (80, {"animal": 0.7}, "unknown"),
        (40, {"animal": 0.99}, "unknown"),
        (40, {"person": 0.9}, "person"),
    ],
)
def test_wildlife_takes_more_evidence_than_an_intruder(side, chances, label):
    assert labels_of((side, chances)) == [label]


def test_a_label_improves_as_the_target_comes_nearer_and_never_goes_back_to_unknown():
    assert labels_of((40, {}), None, (40, {}), (90, {"person": 0.9}), (300, {})) == ["unknown"] * 3 + ["person"] * 2


def test_one_sight_of_a_person_outweighs_the_animals():
    herd, herder = (100, {"animal": 0.999}), (100, {"person": 0.8, "animal": 0.1})
    assert labels_of(herd, herder, (200, herd[1])) == ["animal", "person", "person"]


def test_a_hint_of_a_person_keeps_an_animal_unknown():
    assert labels_of((60, {"person": 0.3, "animal": 0.6}), (120, {"animal": 0.999})) == ["unknown"] * 2


def test_looks_are_kept_for_a_target_that_comes_nearer():
    spy = ScriptedClassifier()
    labels_of(*((side, {}) for side in (40, 40, 40, 52, 54, 54, 120, 300)), classifier=spy)
    assert spy.sides == [40, 40, 52, 120]


CHANCES = st.dictionaries(st.sampled_from(LABELS), st.floats(0, 1), max_size=1)


@given(st.lists(st.tuples(st.integers(8, 1024), CHANCES), max_size=12))
def test_no_run_of_pictures_passes_the_budget(pictures):
    spy = ScriptedClassifier()
    assert set(labels_of(*pictures, classifier=spy)) <= set(LABELS)
    assert len(spy.sides) <= MOST_LOOKS


def test_the_event_that_was_quiet_longest_is_forgotten_first(monkeypatch):
    monkeypatch.setattr(labeller, "MOST_EVENTS", 2)
    judge = Labeller(ScriptedClassifier())
    for key in "abac":
        judge.label(key, (80, {"boat": 0.9}))
    assert [judge.label(key, None) for key in "ab"] == ["boat", "unknown"]


def test_without_the_extra_it_loads_nothing_heavy_and_says_what_to_install():
    script = """
import sys
sys.modules.update(dict.fromkeys(["PIL", "onnx", "onnxruntime", "numba", "cv2", "huggingface_hub", "safetensors"]))
from farwatch.tools.identify.labeller import load_labeller
load_labeller(None)
"""
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr.splitlines()[-1]
    assert error.endswith(f'run: {sys.executable} -m pip install ".[identify]"')
