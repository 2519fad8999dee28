import cv2
import numpy as np
import pytest

from farwatch.edge.sources import open_footage
from farwatch.tools.cli import main
from farwatch.tools.synthetic.walk import walk
from support.cameras import jetson_path
from support.daemon import write_config
from support.video import write_video


def record(config, output, *options):
    assert main(["record", str(output), "-c", str(config), *options]) == 0
    with open_footage(output) as footage:
        return list(footage)


def test_a_lossless_recording_keeps_pixels_and_times_outside_a_privacy_zone(tmp_path):
    pictures = list(walk(60, range(0)))
    zones = {"window": {"polygon": [[0, 0], [0.5, 0], [0.5, 0.5], [0, 0.5]], "privacy": True}}
    config = write_config(tmp_path, write_video(tmp_path / "in.mkv", pictures), zones=zones)
    frames = record(config, tmp_path / "out.mkv", "--lossless", "--seconds", "5")
    assert [frame.time for frame in frames] == pytest.approx(np.arange(50) / 10)
    np.testing.assert_array_equal(frames[9].pixels[129:], pictures[9][129:])  # wider until the scene has landmarks
    np.testing.assert_array_equal(frames[49].pixels[125:], pictures[49][125:])
    assert (set(np.unique(frames[9].pixels[:120, :160])), frames[9].limited_range) == ({16}, False)


@pytest.mark.parametrize("options", [[], ["--lossless"]])
@pytest.mark.parametrize("camera", ["limited-range planes", "BGR of an odd size"])
def test_a_recording_keeps_its_colours(tmp_path, monkeypatch, camera, options):
    url = "jetson://0"
    if camera.startswith("BGR"):
        cv2.imwrite(str(url := tmp_path / "red.png"), np.full((65, 67, 3), (0, 0, 255), np.uint8))
    else:
        monkeypatch.setenv("PATH", jetson_path(tmp_path))
    config = write_config(tmp_path, url, source={"fps": 25})
    picture = record(config, tmp_path / "out.mkv", "--seconds", "0.1", *options)[0].bgr()
    np.testing.assert_allclose(picture, np.broadcast_to([0, 0, 255], picture.shape), atol=4)


def test_an_existing_file_outlasts_a_recording_that_cannot_start(tmp_path, capsys):
    (output := tmp_path / "out.mkv").write_text("precious")
    command = ["record", str(output), "-c", str(write_config(tmp_path, "/dev/video250"))]
    assert (main(command), main([*command, "--force"]), output.read_text()) == (2, 1, "precious")
    assert "no such device" in capsys.readouterr().err
