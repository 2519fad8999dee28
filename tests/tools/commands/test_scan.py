import base64
import csv
import json
import re
import struct
import zlib

import cv2
import numpy as np
import pytest

from farwatch.edge import Detector
from farwatch.edge.protocol.events import EventMessage
from farwatch.tools.cli import main
from farwatch.tools.scan import report
from farwatch.tools.synthetic.walk import walk
from support import tiny_siglip
from support.video import write_video

EVERYWHERE = "polygon = [[0, 0], [1, 0], [1, 1], [0, 1]]"


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("footage") / "[red]<i>.mkv", walk())


def scan(capsys, *arguments, status=0):
    assert main(["scan", *map(str, arguments)]) == status
    return capsys.readouterr()


def report_with(capsys, video, folder, config, *options):
    (folder / "camera.toml").write_text(config)
    scan(capsys, video, "--config", folder / "camera.toml", "--report", folder / "report.html", *options)
    return (folder / "report.html").read_text("utf-8")


def pictures_in(page):
    found = re.findall(r"data:image/jpeg;base64,([^\"]+)", page)
    return [cv2.imdecode(np.frombuffer(base64.b64decode(text), np.uint8), cv2.IMREAD_COLOR) for text in found]


def test_scores_and_events(capsys, video, tmp_path):
    outputs = "--scores", tmp_path / "scores.csv", "--events", tmp_path / "events.jsonl"
    printed = scan(capsys, video, "--chip", "128x100", "--start", "2026-06-01T22:00+02:00", *outputs)
    assert "1 event in 110 frames" in printed.out
    assert "110/" in printed.err

    header, *rows = csv.reader((tmp_path / "scores.csv").read_text().splitlines())
    assert header == ["frame", "x", "y", "w", "h", "score"]
    assert (rows[0][:5], rows[-1][:5]) == (["1", "0", "0", "128", "100"], ["110", "256", "200", "64", "40"])
    detector = Detector(320, 240, fps=10, chip=(128, 100))
    expected = np.ravel([detector.update(picture) for picture in walk()])
    np.testing.assert_allclose([float(row[5]) for row in rows], expected, rtol=1e-3)

    start, *_, end = map(EventMessage.model_validate_json, (tmp_path / "events.jsonl").read_text().splitlines())
    assert (start.type, end.type, start.event) == ("start", "end", end.event)
    assert start.time.isoformat().startswith("2026-06-01T20:00:0")


def test_a_folder_gives_the_same_event_as_its_video(capsys, video, tmp_path):
    for number, picture in enumerate(walk()):
        cv2.imwrite(str(tmp_path / f"{'Ff'[number % 2]}rame{number}.{('png', 'PNG')[number % 2]}"), picture)
    (tmp_path / "notes.txt").write_text("no picture")
    (filmed,), (stills,) = (json.loads(scan(capsys, path, "--json").out)["events"] for path in (video, tmp_path))
    assert [filmed["start"][key] for key in ("frame", "box")] == [stills["start"][key] for key in ("frame", "box")]


def test_a_truncated_video_is_scanned_and_said_to_be_cut_short(capsys, caplog, video, tmp_path):
    (tmp_path / "cut.mkv").write_bytes(video.read_bytes()[: video.stat().st_size // 10])
    assert 5 < json.loads(scan(capsys, tmp_path / "cut.mkv", "--json").out)["frames"] < 15
    assert "cut short" in caplog.text
    assert "learning the scene" in caplog.text


def huge_png():
    chunks = b"IHDR" + struct.pack(">IIBBBBB", 20000, 20000, 8, 0, 0, 0, 0), b"IDAT" + zlib.compress(bytes(99)), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.mp4", "no such file"),
        ("empty.mp4", "empty"),
        ("text.mp4", "not a video"),
        ("folder", "no images"),
        ("tiny.png", "too small"),
        ("huge.png", "too large"),
        ("VIDEO --profile best", "no profile 'best'"),
        ("VIDEO --chip 64", "--chip"),
        ("VIDEO --chip 0x0", "--chip"),
        ("VIDEO --threshold nan", "threshold"),
        ("VIDEO --threshold 0.1 --profile flicker", "threshold must be above"),
        ("VIDEO --threads 0", "threads"),
        ("VIDEO --fps 0", "frame rate"),
        ("VIDEO --start noon", "--start"),
        ("VIDEO --colour", "--colour"),
        ("VIDEO --config missing.toml", "missing.toml"),
        ("VIDEO --config text.mp4", "not valid TOML"),
        ("VIDEO --config typo.toml", "detector.threshold"),
        ("VIDEO --scores nowhere/scores.csv", "cannot write"),
        ("VIDEO --scores folder", "cannot write"),
        ("VIDEO --scores VIDEO", "overwrite"),
        ("VIDEO --scores old.jsonl", "overwrite"),
    ],
)
def test_bad_input_is_one_line_and_destroys_nothing(capsys, monkeypatch, video, tmp_path, arguments, cause):
    monkeypatch.chdir(tmp_path)
    tiny = cv2.imencode(".png", np.zeros((9, 9), np.uint8))[1].tobytes()
    files = {"empty.mp4": b"", "text.mp4": b"not a film\n", "typo.toml": b"[detector]\ntreshold = 1\n"}
    files |= {"tiny.png": tiny, "huge.png": huge_png(), "old.jsonl": b"kept", "old.html": b"kept"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "folder").mkdir()
    words = [video if word == "VIDEO" else word for word in arguments.split()]
    printed = scan(capsys, *words, "--events", "old.jsonl", "--report", "old.html", status=2)
    (line,) = printed.err.splitlines()
    assert cause in line
    assert not printed.out
    assert {name: (tmp_path / name).read_bytes() for name in files} == files


def test_the_report_stands_alone_and_names_stay_text(capsys, video, tmp_path):
    page = report_with(capsys, video, tmp_path, f'[zones."<script>{{{{7*7}}}}"]\n{EVERYWHERE}')
    assert "<script" not in page
    assert "<i>" not in page
    assert "Zones: &lt;script&gt;{{7*7}}." in page
    assert "<strong>1 event</strong>" in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert len(pictures_in(page)) >= 3  # the view, the heat map and the snapshot


@pytest.mark.parametrize(
    ("rule", "objection"),
    [
        ("ignore = true", "zone"),
        ("min_size_px = 200", "size"),
        ("min_travel_px = 200", "travel"),
        ('schedule = ["sun"]\ntime_zone = "UTC"', "schedule"),
    ],
)
def test_the_report_explains_a_miss(capsys, video, tmp_path, rule, objection):
    page = report_with(capsys, video, tmp_path, f"[zones.all]\n{EVERYWHERE}\n{rule}", "--start", "2026-06-01T12:00Z")
    assert "<strong>0 events</strong>" in page
    assert f"Rejected for {objection}:" in page
    assert np.ptp(pictures_in(page)[-1].astype(int), axis=2).max() > 150  # an amber box on the grey footage


def test_the_end_of_the_footage_is_not_called_a_shutdown(capsys, tmp_path):
    video = write_video(tmp_path / "cut.mkv", walk(88))
    printed = scan(capsys, video, "--report", tmp_path / "report.html").out
    for text in (printed, (tmp_path / "report.html").read_text("utf-8")):
        assert ("footage ended" in text, "shutdown" in text) == (True, False)


def test_a_pictured_event_keeps_its_later_crops_once_there_are_too_many_to_picture(capsys, tmp_path, monkeypatch):
    pairs = [np.vstack(pair) for pair in zip(walk(), [*walk(10, ()), *walk(100)], strict=True)]
    video, config = write_video(tmp_path / "two.mkv", pairs), "[events]\nupdate_s = 0.5"

    def pictures_by_event():
        page = report_with(capsys, video, tmp_path, config, "--start", "2026-06-01T12:00Z")
        articles = re.findall('<article id="event.*?</article>', page, re.S)
        return [[picture.tobytes() for picture in pictures_in(article)] for article in articles]

    first, second = pictures_by_event()
    monkeypatch.setattr(report, "PICTURED_EVENTS", 1)
    assert min(len(first), len(second)) > 2
    assert pictures_by_event() == [first, []]


def test_the_scores_leave_out_every_chip_that_touches_a_privacy_zone(capsys, tmp_path):
    clip, config = write_video(tmp_path / "clip.mkv", walk(3, ())), tmp_path / "config.toml"
    config.write_text("[zones.door]\npolygon = [[0.1, 0.1], [0.45, 0.1], [0.45, 0.3]]\nprivacy = true")
    scan(capsys, clip, "--config", config, "--chip", "128x100", "--scores", tmp_path / "scores.csv")
    _, *rows = csv.reader((tmp_path / "scores.csv").read_text().splitlines())
    assert (len(rows), {("0", "0"), ("128", "0")} & {(x, y) for _, x, y, *_ in rows}) == (3 * 7, set())


def test_the_report_shows_nothing_of_a_privacy_zone(capsys, video, tmp_path):
    page = report_with(capsys, video, tmp_path, f"[zones.all]\n{EVERYWHERE}\nprivacy = true")
    assert [picture.max() for picture in pictures_in(page)] == [0, 0]
    assert "Rejected" not in page
    assert "threshold: 0 in the brightest place" in page
    [timeline] = re.findall(r'<polyline stroke="#3b82d6" points="([^"]*)"', page)
    assert {point.split(",")[1] for point in timeline.split()} == {"100.0"}


def test_identify_labels_each_end_in_every_output(capsys, video, tmp_path, monkeypatch):
    identify = "--identify", "--identify-model", tiny_siglip.install(tmp_path, monkeypatch)
    printed = scan(capsys, video, *identify, "--events", tmp_path / "a.jsonl", "--report", tmp_path / "a.html")
    *others, end = map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())
    assert (end["label"], end.keys() - {"label", "reason"} <= others[0].keys()) == ("person", True)
    assert not any("label" in message for message in others)
    assert f"{end['level']}, person" in printed.out
    assert f": {end['level']}, person</h3>" in (tmp_path / "a.html").read_text()
    assert json.loads(scan(capsys, video, *identify, "--json").out)["events"][0]["end"]["label"] == "person"


def test_identify_without_close_ups_is_refused(capsys, video, tmp_path):
    (tmp_path / "camera.toml").write_text("evidence.crops = 0")
    assert "needs close-ups" in scan(capsys, video, "--identify", "-c", tmp_path / "camera.toml", status=2).err
