import itertools
import struct
import subprocess
import sys
import wave
import zlib
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from farwatch.edge.errors import InputError
from farwatch.edge.sources import open_footage
from farwatch.edge.sources.video import VideoFile
from farwatch.tools.scan.decoding_ahead import ThreadedVideoFile
from farwatch.tools.synthetic.walk import walk
from support.cameras import jpeg, opened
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


def write_stamped(path, stamps_ms):
    with av.open(str(path), "w") as container:
        millisecond = Fraction(1, 1000)
        stream = container.add_stream("libx264", 10, {"bf": "0"}, width=64, height=64, time_base=millisecond)
        for stamp in stamps_ms:
            picture = av.VideoFrame.from_ndarray(flat(100), "gray")
            picture.pts, picture.time_base = int(stamp), millisecond
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts", "a.flv"])
def test_an_hour_s_pause_is_kept_and_leaves_the_rate_alone(tmp_path, caplog, name):
    times = np.arange(40) / 10 + 3600 * (np.arange(40) >= 5)
    with open_footage(write_stamped(tmp_path / name, np.rint(1000 * times))) as source:
        assert [frame.time for frame in source] == pytest.approx(times)
        assert source.fps == pytest.approx(10)
    assert not caplog.text


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts"])
def test_stamps_in_pairs_give_even_times(tmp_path, name):
    path = write_stamped(tmp_path / name, [200 * (number // 2) + number % 2 for number in range(40)])
    assert [frame.time for frame in read(path)][4:] == pytest.approx(np.arange(4, 40) / 10, abs=0.002)


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.h264"])
@pytest.mark.parametrize("harm", ["none", "cut", "zeroed"])
def test_decoding_ahead_gives_the_same_frames_and_warnings(tmp_path, caplog, name, harm):
    pictures = np.random.default_rng(0).integers(100, 140, (40, 96, 128), np.uint8)
    path = write_video(tmp_path / name, pictures, 10, "libx264", "yuv420p")
    data = path.read_bytes()
    start = len(data) * 2 // 3
    harmed = {"none": data, "cut": data[:start], "zeroed": data[:start] + bytes(3000) + data[start + 3000 :]}
    path.write_bytes(harmed[harm])
    plain = outcome(path, caplog, reader=VideoFile)
    assert len(plain[0]) > 20
    assert outcome(path, caplog, reader=ThreadedVideoFile) == plain


def outcome(path, caplog, *, reader):
    caplog.clear()
    with open_footage(path, reader=reader) as source:
        return [(frame.time, hash(frame.pixels.tobytes())) for frame in source], source.lost_frames, caplog.messages


def write_sliced(path):
    """Three GOPs with B-frames, and several slices to a picture."""
    options = {"x264-params": "keyint=8:slices=3:b-adapt=0"}
    return write_video(path, walk(24), 10, "libx264", "yuv420p", options=options)


def test_decoding_ahead_notices_a_missing_slice_which_is_no_error(tmp_path, caplog):
    path = write_sliced(tmp_path / "a.h264")
    units = path.read_bytes().split(b"\0\0\1")
    for missing in range(len(units) - 36, len(units)):
        path.write_bytes(b"\0\0\1".join(units[:missing] + units[missing + 1 :]))
        plain = outcome(path, caplog, reader=VideoFile)
        assert outcome(path, caplog, reader=ThreadedVideoFile) == plain, missing
        is_slice = units[missing][0] & 31 in (1, 5)  # the others repeat the stream's parameters
        assert ["is damaged" in warning for warning in plain[-1]] == [True] * is_slice, missing


def test_a_sound_file_is_decoded_once_on_frame_threads_and_a_second_beside_it_without(tmp_path, monkeypatch):
    path, containers, really_open = write_sliced(tmp_path / "a.mkv"), [], av.open
    monkeypatch.setattr(
        av, "open", lambda *args, **options: containers.append(really_open(*args, **options)) or containers[-1]
    )
    with open_footage(path, reader=ThreadedVideoFile) as first, open_footage(path, reader=ThreadedVideoFile) as second:
        assert [each.streams.video[0].thread_count for each in containers] == [4, 1]
        assert (len(list(first)), len(list(second)), len(containers)) == (24, 24, 2)


def test_closing_early_gives_ffmpeg_s_log_back(tmp_path):
    with open_footage(write_sliced(tmp_path / "a.mkv"), reader=ThreadedVideoFile):
        assert av.logging.get_level() == av.logging.INFO
    assert (av.logging.get_level(), av.logging.get_skip_repeated()) == (None, True)


def test_one_damaged_stamp_is_no_pause(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("mjpeg", 10, width=64, height=64, pix_fmt="yuvj420p")
        for number in range(20):
            (packet,) = stream.encode(av.VideoFrame.from_ndarray(flat(100), "gray"))
            packet.pts += 300 * (number == 7)
            container.mux(packet)
    assert [frame.time for frame in read(tmp_path / "a.mkv")] == pytest.approx(np.arange(20) / 10)


@pytest.mark.parametrize(
    ("name", "codec", "fps"),
    [("a.h264", "libx264", 7.5), ("a.hevc", "libx265", 4), ("a.m2v", "mpeg2video", 30), ("a.avi", "libx264", 10)],
)
def test_a_stream_without_stamps_runs_at_the_rate_in_its_header(tmp_path, caplog, name, codec, fps):
    path = write_video(tmp_path / name, walk(8), fps, codec, "yuv420p")
    with open_footage(path, fallback_fps=1) as source:
        assert [frame.time for frame in source] == pytest.approx(np.arange(8) / fps)
        assert source.fps == fps
    assert not caplog.text


@pytest.mark.parametrize("name", ["a.mjpeg", "a.mjpg", "saved"])
def test_raw_mjpeg_says_which_rate_it_assumes_and_takes_another(tmp_path, caplog, name):
    (tmp_path / name).write_bytes(b"".join(map(jpeg, walk(3))))
    assert [frame.time for frame in read(tmp_path / name, fps=2)] == [0, 0.5, 1]
    with opened(tmp_path / name, fps=2) as source:
        assert [frame.time for frame in source] == [0, 0.5, 1]
    assert not caplog.text
    assert [frame.time for frame in read(tmp_path / name)] == [0, 0.04, 0.08]
    assert "25 frames/s is assumed: give the true one with --fps" in caplog.text


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_every_exif_orientation_gives_the_upright_picture(tmp_path, suffix):
    upright = flat((90, 90, 90), 96, 64)
    upright[:16, :32] = (20, 60, 220)
    turn = Image.Transpose
    stored = [None, turn.FLIP_LEFT_RIGHT, turn.ROTATE_180, turn.FLIP_TOP_BOTTOM]
    stored += [turn.TRANSPOSE, turn.ROTATE_90, turn.TRANSVERSE, turn.ROTATE_270]
    for orientation, change in enumerate(stored, 1):
        image, exif = Image.fromarray(upright[..., ::-1]), Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        (image if change is None else image.transpose(change)).save(tmp_path / f"{orientation}{suffix}", exif=exif)
    assert [abs(frame.bgr().astype(int) - upright).mean() < 3 for frame in read(tmp_path)] == [True] * 8


@pytest.mark.parametrize(
    ("name", "size"),
    [
        *itertools.product(
            ["img{}_thumb.jpg", "thumb_img{}.png", "img{}-150x150.jpg", "img{}.jpg", "folder.jpg"], [(32, 24), (96, 64)]
        ),
        ("img{}.jpg", (192, 128)),
    ],
)
def test_thumbnails_and_previews_change_nothing(tmp_path, caplog, name, size):
    for number in range(1, 5):
        cv2.imwrite(str(tmp_path / f"img{number}.bmp"), flat(10 * number, 192, 128))
        cv2.imwrite(str(tmp_path / name.format(number)), flat(255, *size))
    assert [(frame.bgr()[0, 0, 0], frame.time) for frame in read(tmp_path, 1)] == [(10, 0), (20, 1), (30, 2), (40, 3)]
    assert [record.getMessage()[:8] for record in caplog.records] == ["left out"]


@pytest.mark.parametrize(
    ("widths", "kept"), [([128, 128, 64, 64], [128, 128, 64, 64]), ([128, 64] * 3, [128] * 3), ([64, 128], [64, 128])]
)
def test_a_camera_that_changed_its_size_is_told_from_numbered_thumbnails(tmp_path, widths, kept):
    for number, width in enumerate(widths):
        cv2.imwrite(str(tmp_path / f"img{number}.png"), flat(0, width))
    assert [frame.width for frame in read(tmp_path)] == kept


def test_a_tiff_with_its_maker_s_own_tags_is_read_in_silence(tmp_path, capfd):
    Image.fromarray(flat(100)).save(tmp_path / "0.tif", tiffinfo={65000: "emissivity 0.98"})
    assert (read(tmp_path)[0].pixels.mean(), capfd.readouterr().err) == (100, "")


def test_a_damaged_or_huge_tiff_is_skipped_with_its_cause(tmp_path, caplog):
    for number in range(3):
        cv2.imwrite(str(tmp_path / f"{number}.tif"), flat(100))
    (tmp_path / "1.tif").write_bytes(b"II*\0junk")
    assert [frame.time for frame in read(tmp_path, 1)] == [0, 2]
    assert "1.tif: not a TIFF picture" in caplog.text
    (tmp_path / "huge").mkdir()
    cv2.imwrite(str(tmp_path / "huge/0.tif"), flat(0, 40000))
    with pytest.raises(InputError, match="too large"):
        read(tmp_path / "huge")
