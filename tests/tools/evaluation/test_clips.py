import cv2
import numpy as np
import pytest

from farwatch.edge.errors import InputError
from farwatch.tools.evaluation.clips import load_clip, load_clips
from support.clips import FRAMES, HEIGHT, VISIBLE, WIDTH, pictures, write_clip
from support.video import write_video


def test_meta_sets_the_rate_and_the_last_frame(tmp_path):
    clip = load_clip(write_clip(tmp_path / "a", fps=2, last_scored_frame=40))
    assert [(number, frame.time) for number, frame in clip.frames()] == [(n + 1, n / 2) for n in range(40)]
    assert len(list(clip.shortened(2).frames())) == 37


def test_meta_is_optional(tmp_path):
    (write_clip(tmp_path / "a") / "meta.json").unlink()
    clip = load_clip(tmp_path / "a")
    assert (clip.fps, clip.grid.chip, clip.first_scored_frame, clip.last_scored_frame) == (10, (256, 270), 61, None)


def test_a_set_holds_its_folders_whatever_lies_beside_them(tmp_path):
    write_clip(tmp_path / "b"), write_clip(tmp_path / "a"), (tmp_path / "notes").mkdir()
    write_video(tmp_path / "stray.mkv", pictures())
    assert [clip.name for clip in load_clips(tmp_path)] == ["a", "b"]


def test_bare_videos_are_clips_without_targets(tmp_path):
    write_video(tmp_path / "a.mkv", pictures()), write_video(tmp_path / "b.MKV", pictures())
    assert [(clip.name, clip.boxes) for clip in load_clips(tmp_path)] == [("a.mkv", {}), ("b.MKV", {})]


def test_motchallenge_layout_and_a_damaged_image(tmp_path):
    (tmp_path / "img1").mkdir(), (tmp_path / "gt").mkdir()
    (tmp_path / "gt/gt.txt").write_text("2,1,5,5,9,9")
    for number, picture in zip(range(1, 4), pictures(), strict=False):
        cv2.imwrite(str(tmp_path / f"img1/{number}.png"), picture)
    (tmp_path / "img1/2.png").write_text("broken")
    [clip] = load_clips(tmp_path)
    assert list(clip.boxes) == [2]
    with pytest.raises(InputError, match="frame 2 is damaged"):
        list(clip.frames())


def test_roi(tmp_path):
    roi = np.full((HEIGHT, WIDTH), 255, np.uint8)
    roi[40, 70] = 0
    cv2.imwrite(str(write_clip(tmp_path / "a") / "roi.png"), roi)
    assert np.argwhere(~load_clip(tmp_path / "a").inside).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("meta.json", '{"fps": 0}', "meta.json: fps"),
        ("meta.json", '{"chip": [4, 4]}', "meta.json: chip"),
        ("meta.json", '{\n"fps": 3,\n}', "line 3"),
        ("meta.json", '{"first_scored_frame": 9, "last_scored_frame": 8}', "comes before"),
        ("meta.json", '{"first_scored_frame": 9, "last_scored_frame": 99}', f"has {FRAMES} frames, but scoring ends"),
        ("meta.json", "{}", "scoring starts at frame 61"),
        ("gt.txt", "61,1,2,3,4,5", "gt.txt has a box in frame 61"),
        ("gt.txt", "1,1,0.5,0.5,0.1,0.1", "must be in pixels"),
        ("roi.png", "text", "roi.png: cannot be read as a picture"),
        ("roi.png", "", "roi.png: cannot be read as a picture"),
        ("roi.png", "P2 1 1 255 0 ", "roi.png: this must be a picture of the video's size"),
        ("other.mp4", "", "needs one video .* but it has other.mp4, video.mkv"),
    ],
)
def test_faults_are_named(tmp_path, name, content, message):
    (write_clip(tmp_path / "a") / name).write_text(content)
    with pytest.raises(InputError, match=message):
        list(load_clip(tmp_path / "a").frames())


def test_misnamed_truth_is_not_taken_for_no_targets(tmp_path):
    (write_clip(tmp_path / "a") / "gt.txt").rename(tmp_path / "a/gt.txt.txt")
    with pytest.raises(InputError, match="must be named gt"):
        load_clips(tmp_path)


@pytest.mark.parametrize("name", ["video.mkv", "00001.MTS", "gate.wmv"])
def test_a_clip_has_its_truth_whether_it_is_named_by_its_folder_or_its_video(tmp_path, name):
    video = (write_clip(tmp_path / "a") / "video.mkv").rename(tmp_path / "a" / name)
    for path in (tmp_path, video.parent, video):
        assert [(clip.name, [*clip.boxes]) for clip in load_clips(path)] == [("a", [*VISIBLE])]
