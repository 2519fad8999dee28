import contextlib

import pytest

from farwatch.edge.protocol.events import MarkedEvent
from farwatch.tools.console.incident_list import IncidentList
from farwatch.tools.console.marks import MarkBatch, MarkWriter
from farwatch.tools.hub.database import Database
from farwatch.tools.hub.filters import HistoryFilter
from farwatch.tools.hub.history import History
from support.messages import event


@pytest.fixture
def database(tmp_path):
    with contextlib.closing(Database(tmp_path / "history.sqlite", durable=False)) as database:
        yield database


@pytest.fixture
def history(database):
    return History(database)


def add(history, name, incident, label="unknown", **fields):
    history.add_event(MarkedEvent(**dict(event(event=name, **fields))), 2e9)
    history.set_incident("cam", name, incident)
    history.set_label("cam", name, label)


def test_each_incident_is_listed_once_by_its_last_arrival_through_pages_and_filters(database, history):
    def listed(**filters):
        return [
            (item["incident"], item["number"])
            for item in IncidentList(database, history).page(HistoryFilter(**filters))
        ]

    add(history, "e1", "a", "bird")
    add(history, "e2", "b")
    add(history, "e3", "a")
    add(history, "e4", "late", time="2020-01-01T00:00:00Z")
    add(history, "e5", "doubt", level="possible")
    history.add_event(MarkedEvent(**dict(event(event="awaits its label", level="possible"))), 2e9, hold=True)
    assert listed(certain=True) == [("late", 4), ("a", 3), ("b", 2)]
    assert listed(limit=1) == [("doubt", 5)]
    assert listed(before=3) == [("b", 2)]
    assert listed(label="bird") == listed(numbers="1") == [("a", 1)]
    assert history.tallies(0)["cam"].unreviewed == 4


def test_one_person_stands_for_an_incident_however_many_animals_follow(database, history):
    for number in range(20):
        add(history, f"e{number}", "herd", "animal" if number else "person", box=(0, 0, 9 + number, 9))
        history.add_picture("cam", f"e{number}", "snapshot", 1, b"jpeg")
    (incident,) = IncidentList(database, history).page(HistoryFilter())
    assert (incident["label"], incident["best"]["latest"]["event"]) == ("person", "e0")
    assert (incident["event_count"], len(incident["judged"]), len(incident["events"])) == (20, 20, 12)


def test_the_model_does_not_undo_a_correction(history):
    add(history, "e1", "a", "person")
    history.correct_labels([1], "unknown")
    assert history.set_label("cam", "e1", "person") is None
    assert history.entries(HistoryFilter())[0]["label"] == "unknown"


def test_a_request_that_was_given_up_does_not_overwrite_a_later_one(history):
    add(history, "e1", "a")
    writer = MarkWriter(history)
    for page, attempt, sent, stored in [("p", 2, None, None), ("p", 1, "false", None), ("q", 1, "real", "real")]:
        writer.store(MarkBatch(marks={1: sent, 99: sent}, page=page, attempt=attempt))
        assert history.entries(HistoryFilter())[0]["mark"] == stored
