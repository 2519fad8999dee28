import itertools
import struct
import subprocess
import sys
import wave
import zlib

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.errors import InputError
from farwatch.edge.sources import open_footage
from farwatch.edge.sources.decoding import Timeline
from farwatch.tools.synthetic.walk import walk
from support.video import write_video


def read(path, fps=None):
    with open_footage(path, fps) as source:
        return list(source)


def flat(value, width=64, height=64):
    return np.full((height, width, *np.shape(value)), value, np.uint8)


def test_a_lossless_video_comes_back_exactly_with_its_times(tmp_path, caplog):
    pictures = list(walk(5))
    with open_footage(write_video(tmp_path / "a: 100%d.avi", pictures, fps=4)) as source:
        frames = list(source)
        assert (source.fps, source.frame_count) == (4, 5)
    np.testing.assert_array_equal([frame.pixels for frame in frames], pictures)
    assert [frame.time for frame in frames] == [0, 0.25, 0.5, 0.75, 1]
    assert not frames[0].limited_range
    assert not caplog.text


@pytest.mark.parametrize(
    ("codec", "layout"),
    [("ffv1", layout) for layout in ("yuv420p", "yuv422p", "yuv444p", "yuv420p10le", "yuv410p", "bgr0")]
    + [("mjpeg", "yuvj420p"), ("mjpeg", "yuvj422p"), ("rawvideo", "nv12"), ("rawvideo", "yuyv422")],
)
@pytest.mark.parametrize("colour", [(20, 20, 20), (240, 240, 240), (40, 120, 220)])
def test_every_pixel_format_gives_the_same_colour(tmp_path, codec, layout, colour):
    size = (66, 70) if codec == "rawvideo" else (67, 65)
    (frame,) = read(write_video(tmp_path / "a.avi", [flat(colour, *size)], codec=codec, layout=layout))
    np.testing.assert_allclose(frame.bgr(), flat(colour, *size), atol=4)


@pytest.mark.parametrize("layout", ["yuv420p", "yuv444p", "yuv420p10le"])
@pytest.mark.parametrize(("span", "limited"), [("tv", True), ("pc", False)])
def test_range_and_matrix_follow_the_stream(tmp_path, layout, span, limited):
    options = {"color_range": span, "colorspace": "bt709"}
    (frame,) = read(write_video(tmp_path / "a.mp4", [flat(0)], codec="libx264", layout=layout, options=options))
    assert (frame.limited_range, frame.matrix) == (limited, "bt709")


def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path):
    path = write_video(tmp_path / "a.avi", walk(3))
    data = path.read_bytes()
    assert b"Lavf" in data
    path.write_bytes(data.replace(b"Lavf", b"caf\xe9"))
    assert len(read(path)) == 3


def test_a_phone_video_is_turned_upright(tmp_path):
    picture = flat(0, 96, 64)
    picture[:16, :16] = 255
    path = write_video(tmp_path / "a.mp4", [picture], codec="libx264", layout="yuv420p")
    identity, clockwise = (struct.pack(">5i", *row) for row in ([65536, 0, 0, 0, 65536], [0, 65536, 0, -65536, 0]))
    head, _, tail = path.read_bytes().rpartition(identity)  # the track's matrix follows the movie's
    path.write_bytes(head + clockwise + tail)
    (frame,) = read(path)
    np.testing.assert_allclose(frame.bgr()[..., 0], np.rot90(picture, -1), atol=12)


@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "a.mp4"])
def test_a_truncated_video_yields_its_frames_and_says_so(tmp_path, caplog, name):
    index_first = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = write_video(tmp_path / name, walk(40), codec="mjpeg", layout="yuvj420p", container_options=index_first)
    assert len(read(path)) == 40
    assert not caplog.text
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 10 < len(read(path)) < 30
    assert "cut short" in caplog.text


def test_bad_input_names_its_cause(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.txt").write_text("a line of text\n" * 500)
    (tmp_path / "junk.mp4").write_bytes(bytes(range(256)) * 9)
    (tmp_path / "folder").mkdir()
    with wave.open(str(tmp_path / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(800))
    write_video(tmp_path / "small.mkv", [flat(0, 32, 32)])
    causes = {"missing.mp4": "no such file", "empty.mp4": "is empty", "notes.txt": "no video", "sound.wav": "no video"}
    causes |= {"junk.mp4": "not a video", "folder": "no images", "small.mkv": "32x32 frame is too small"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            open_footage(tmp_path / name)


def test_a_huge_image_is_refused_before_it_is_decoded(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    side, packer = 16000, zlib.compressobj(1)
    rows = b"".join(packer.compress(bytes(side + 1)) for _ in range(side)) + packer.flush()
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0), b"IDAT" + rows, b"IEND"]
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))
    program = (
        "import sys; from farwatch.edge.sources import open_footage\n"
        "try: open_footage(sys.argv[1])\n"
        "except ValueError as error: print(error, open('/proc/self/status').read())"
    )
    report = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True)
    assert "too large" in report
    assert int(report.split("VmHWM:")[1].split()[0]) * 1024 < side * side / 2


def test_a_folder_plays_in_natural_order_and_skips_strays(tmp_path, caplog):
    for name, value in [("frame10.png", 30), ("Frame2.PNG", 20), ("frame1.bmp", 10), ("frame12.JPG", 40)]:
        cv2.imwrite(str(tmp_path / name), flat(value))
    for stray in ("Thumbs.db", "._frame1.png", "frame11.png"):
        (tmp_path / stray).write_text("not an image")
    frames = read(tmp_path, fps=2)
    assert [(frame.bgr()[0, 0, 0], frame.time) for frame in frames] == [(10, 0), (20, 0.5), (30, 1), (40, 2)]
    assert [record.getMessage().count("frame11.png") for record in caplog.records] == [1]


def test_sixteen_bit_and_transparent_images(tmp_path):
    cv2.imwrite(str(tmp_path / "1.png"), np.full((64, 64), 100 * 257, np.uint16))
    cv2.imwrite(str(tmp_path / "2.png"), flat((100, 100, 100, 255)))
    cv2.imwrite(str(tmp_path / "3.tif"), flat(100))
    np.testing.assert_allclose([frame.bgr() for frame in read(tmp_path)], np.full((3, 64, 64, 3), 100), atol=1)


def test_sound_that_outlasts_the_picture_is_not_truncation(tmp_path, caplog):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        video = container.add_stream("ffv1", rate=10, width=64, height=64)
        audio = container.add_stream("pcm_s16le", rate=8000, layout="mono")
        container.mux(video.encode(av.VideoFrame.from_ndarray(flat(0), "gray")))
        sound = av.AudioFrame.from_ndarray(np.zeros((1, 24000), np.int16), "s16", "mono")
        sound.sample_rate = 8000
        container.mux(audio.encode(sound))
    assert len(read(tmp_path / "a.mkv")) == 1
    assert not caplog.text


@given(st.lists(st.none() | st.floats(-1e9, 1e9) | st.integers(0, 9), min_size=1))
def test_times_start_at_zero_and_rise_whatever_the_stamps(stamps):
    times = list(map(Timeline(10).time_of, stamps))
    assert times[0] == 0
    assert all(earlier < later for earlier, later in itertools.pairwise(times))
