import base64
import json
import os
import re

import cv2
import numpy as np
import pytest

from farwatch.tools.cli import main
from farwatch.tools.evaluation.chips import NEGATIVE, POSITIVE, Rule
from farwatch.tools.evaluation.clips import load_clip
from farwatch.tools.evaluation.mistakes import picture_mistakes, worst_mistakes
from farwatch.tools.evaluation.scoring import ChipLog
from support.clips import FRAMES, HEIGHT, VISIBLE, WIDTH, write_clip

AWKWARD_NAME = "<script>$x_[red]$"


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets") / AWKWARD_NAME
    write_clip(folder / "good")
    write_clip(folder / AWKWARD_NAME, seed=1, labelled=VISIBLE[:-4])
    return folder


def evaluate(capsys, *arguments):
    assert main(["evaluate", *map(str, arguments)]) == 0
    return capsys.readouterr().out


def test_json_holds_every_set_rule_and_clip(capsys, clips):
    sets = json.loads(evaluate(capsys, clips, clips / "good", "--methods", "flicker,average", "--json"))["sets"]
    assert [*sets] == [AWKWARD_NAME, "good"]
    assert [*sets["good"]] == ["centre", "paper"]
    alone, both = sets["good"]["centre"]["average"], sets[AWKWARD_NAME]["centre"]["average"]
    assert alone["pooled"]["detection_at_1%"] == {"value": 1, "low": None, "high": None}
    assert (alone["positives"], both["positives"]) == (len(VISIBLE), 2 * len(VISIBLE) - 4)
    assert both["clips"]["good"] == alone["clips"]["good"]
    assert both["pooled"]["auc"]["low"] < both["pooled"]["auc"]["value"] < both["pooled"]["auc"]["high"]


def test_tables_plot_and_report(capsys, clips, tmp_path):
    outputs = "--plot", tmp_path / "roc.png", "--report", tmp_path / "report.html"
    tables = evaluate(capsys, clips, "--methods", "average", "--rule", "centre", "--per-clip", *outputs)
    assert re.search(r"\| good +\| average +\| 1\.000", tables)
    assert AWKWARD_NAME in tables
    assert cv2.imread(str(tmp_path / "roc.png")).std() > 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;$x_[red]$, frame 5" in page  # the frames that were left unlabelled
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) >= 2  # the curves and a false alarm
    for source in sources:
        assert cv2.imdecode(np.frombuffer(base64.b64decode(source.split(";base64,")[1]), np.uint8), 1).std() > 0


def test_the_report_has_the_event_figures_that_are_printed(capsys, clips, tmp_path):
    tables = evaluate(capsys, clips / "good", "--methods", "far", "--rule", "centre", "--report", tmp_path / "r.html")
    [row] = [line for line in tables.splitlines() if "1 of 1" in line]
    cells = "".join(f"<td>{cell.strip()}</td>" for cell in row.strip("| ").split("|"))
    assert cells in (tmp_path / "r.html").read_text("utf-8")


def test_a_name_that_is_not_utf_8_does_not_cost_the_results(capsys, tmp_path):
    cv2.imwrite(str(write_clip(tmp_path / "a") / "roi.png"), np.full((HEIGHT, WIDTH), 255, np.uint8))
    clip = (tmp_path / "a").rename(tmp_path / os.fsdecode(b"caf\xe9"))
    out = evaluate(capsys, clip, "--methods", "average", "--json", "--rule", "paper", "--report", tmp_path / "r.html")
    assert [*json.loads(out)["sets"]] == [r"caf\xe9"]
    assert r"<h2>caf\xe9</h2>" in (tmp_path / "r.html").read_text("utf-8")


def test_a_set_without_targets_has_no_figures(capsys, tmp_path):
    clip = write_clip(tmp_path / "empty", labelled=())
    out = evaluate(capsys, clip, "--methods", "average", "--json", "--rule", "paper", "--report", tmp_path / "r.html")
    summary = json.loads(out)["sets"]["empty"]["paper"]["average"]
    assert (summary["pooled"]["auc"]["value"], summary["negatives"]) == (None, 12 * (FRAMES - 35))


def test_the_worst_mistakes_are_the_right_chips(clips):
    clip = load_clip(clips / "good")
    scores, labels = np.zeros((2, 25, 3, 4))
    scores[10, 1, 1], scores[11, 1, 1], scores[3, 0, 0] = 9, 8, 2
    labels[3, 0, 0] = POSITIVE
    logs = {clip: ChipLog({"m": scores}, {Rule.CENTRE: labels})}
    [alarm] = worst_mistakes(logs, "m", Rule.CENTRE, 2, NEGATIVE)
    assert alarm == (clip, 46, 1, 1, 9)
    assert worst_mistakes(logs, "m", Rule.CENTRE, 2, POSITIVE) == [(clip, 39, 0, 0, 2)]
    assert worst_mistakes(logs, "m", Rule.CENTRE, 1, POSITIVE) == []
    [(_, jpeg)] = picture_mistakes([alarm])
    assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), 0)[100, 85] < 80  # the walker, at (44, 48) in frame 46


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "no such folder"),
        (["--methods", "mog3"], "no method 'mog3'"),
        (["--methods", ","], "at least one"),
        (["--chip", "64"], "WIDTHxHEIGHT"),
        (["--plot", "roc.txt"], "must end in"),
        (["--report", "nowhere/report.html"], "cannot write"),
    ],
)
def test_bad_usage(capsys, clips, arguments, message):
    assert main(["evaluate", str(clips), *arguments]) == 2
    assert message in capsys.readouterr().err
