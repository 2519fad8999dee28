import json
from datetime import datetime, timezone

import pytest

from farwatch.edge.protocol.events import EventMessage
from farwatch.tools.cli import main
from farwatch.tools.evaluation.clips import load_clip
from farwatch.tools.evaluation.events import score_events
from farwatch.tools.synthetic.walk import FPS, walk, walker_in
from support.clips import FRAMES, VISIBLE, target_box, write_clip
from support.video import write_video

ELSEWHERE = (100, 2, 8, 8)


def figures(folder, *messages):
    header = {"device": "test", "time": datetime.now(timezone.utc), "time_trusted": True, "seq": 1, "chips": ()}
    sent = [
        EventMessage(**header, event=event, type=kind, frame=frame, box=box or target_box(frame), score=2, threshold=1)
        for event, kind, frame, box in messages
    ]
    return score_events(load_clip(folder), sent, {number: number / 10 for number in range(1, FRAMES + 1)}).as_dict()


@pytest.mark.parametrize("identity", ["1", "-1"])
def test_found_delay_splits_and_false_events(tmp_path, identity):
    folder = write_clip(tmp_path / "clip")
    (folder / "gt.txt").write_text("".join("{},{},{},{},{},{}\n".format(n, identity, *target_box(n)) for n in VISIBLE))
    messages = [
        ("before scoring", "start", 20, ELSEWHERE),
        ("first", "start", VISIBLE[3], None),
        ("false", "start", VISIBLE[4], ELSEWHERE),
        ("first", "update", VISIBLE[5], None),
        ("second", "start", VISIBLE[9], None),
    ]
    assert figures(folder, *messages) == pytest.approx(
        {"targets": 1, "found": 1, "median_delay_s": 0.3, "events_per_target": 2, "false_events": 1}
        | {"confirmed": 1, "confirmed_false_events": 1}
        | {"seconds": 2.5, "megapixel_hours": 128 * 96 / 1e6 * 2.5 / 3600}
    )
    missed = figures(folder, messages[2])
    assert (missed["found"], missed["median_delay_s"], missed["false_events"]) == (0, None, 1)


def test_evaluate_reports_the_events_of_profiles(tmp_path, capsys):
    write_video(tmp_path / "video.mkv", walk())
    (tmp_path / "gt.txt").write_text(
        "".join("{},1,{},{},{},{}\n".format(n + 1, *walker_in().box(n / FPS)) for n in range(70, 90))
    )
    assert main(["evaluate", str(tmp_path), "--methods", "flicker,average", "--json"]) == 0
    (profiles,) = json.loads(capsys.readouterr().out)["events"].values()
    assert [*profiles] == ["flicker"]
    assert [profiles["flicker"][key] for key in ("targets", "found", "false_events")] == [1, 1, 0]
    assert main(["evaluate", str(tmp_path), "--methods", "flicker", "--per-clip"]) == 0
    assert capsys.readouterr().out.count("| 1 of 1 ") == 2
