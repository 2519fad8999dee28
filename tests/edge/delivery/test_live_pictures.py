import base64
import json
from datetime import datetime, timedelta, timezone

import cv2
import numpy as np
import pytest

from farwatch.edge.config.privacy import PrivacyRules
from farwatch.edge.config.watch import WatchSettings
from farwatch.edge.delivery.handlers import TOO_MANY_PICTURES
from farwatch.edge.evidence.live_picture import ScoredFrame, live_picture
from farwatch.edge.frame import Frame
from farwatch.edge.privacy.privacy import Privacy
from farwatch.edge.protocol.commands import PictureCommand
from farwatch.tools.synthetic.walk import walk
from support.broker import Subscriber, eventually, mosquitto
from support.daemon import running, write_config
from support.video import write_video

PRIVATE = {"door": {"polygon": [[0.3, 0.1], [0.45, 0.1], [0.45, 0.4], [0.3, 0.4]], "privacy": True}}


def command(name="a", expires_in_s=60, **fields):
    return PictureCommand(id=name, expires=datetime.now(timezone.utc) + timedelta(seconds=expires_in_s), **fields)


def look_at(pixels, chip=None, zones=None):
    settings = WatchSettings(detector={"chip": (64, 64)}, zones=zones or {})
    scores = np.ones([-(-side // 64) for side in pixels.shape])
    return live_picture(
        command(chip=chip), ScoredFrame(Privacy(PrivacyRules.of(settings)).masked(Frame(pixels, 0)), scores, settings)
    )


def decoded(text):
    return cv2.imdecode(np.frombuffer(base64.b64decode(text), np.uint8), cv2.IMREAD_GRAYSCALE)


@pytest.fixture
def texture():
    return np.kron(np.random.default_rng(0).integers(60, 200, (35, 64)), np.ones((4, 4))).astype(np.uint8)


@pytest.mark.parametrize("chip", [None, (1, 0)])
def test_nothing_in_a_reply_depends_on_a_privacy_zone(texture, chip):
    other = texture.copy()
    other[14:56, 77:115] = 255
    assert look_at(texture, chip, PRIVATE) == look_at(other, chip, PRIVATE)
    assert look_at(texture, chip) != look_at(other, chip)


def test_a_chip_that_touches_a_privacy_zone_has_no_score(texture):
    assert look_at(texture, zones=PRIVATE).scores == [[1, None, 1, 1], [1, 1, 1, 1], [1, 1, 1, 1]]


def test_a_chip_comes_pixel_for_pixel(texture):
    reply = look_at(texture, (3, 2))
    assert reply.box == (192, 128, 64, 12)
    assert np.abs(decoded(reply.jpeg).astype(int) - texture[128:, 192:]).mean() < 4


def test_sharpness_follows_focus_and_not_exposure_or_noise(texture):
    blurred = cv2.GaussianBlur(texture, (0, 0), 2)
    noisy = (blurred + np.random.default_rng(1).normal(0, 4, blurred.shape)).astype(np.uint8)
    sharp, dim, soft, grainy = (look_at(p, (1, 1)).sharpness for p in (texture, texture // 2, blurred, noisy))
    assert dim == pytest.approx(sharp, rel=0.02)
    assert soft < grainy < 0.6 * sharp


@pytest.mark.parametrize("allowed", [False, True])
def test_the_daemon_answers_within_its_config(tmp_path, allowed):
    video = write_video(tmp_path / "quiet.mkv", walk(20, range(0), (128, 96)), fps=20)
    commands = {"allow_pictures": True, "pictures_per_minute": 1} if allowed else {}
    with mosquitto(tmp_path) as broker, Subscriber(broker) as heard:

        def ask(request):
            heard.publish("farwatch/cam/command/picture", request.model_dump_json())
            return eventually(lambda: [reply for reply in heard.json("reply") if reply["id"] == request.id])[0]

        heard.publish("farwatch/cam/command/picture", command("retained").model_dump_json(), retain=True)
        source = {"realtime": True, "loop": True}
        with running(write_config(tmp_path, video, broker.url, source=source, commands=commands)):
            eventually(lambda: heard.payloads("health"))
            late, first, second = ask(command("late", -1)), ask(command("first")), ask(command("second"))
    assert [reply["id"] for reply in heard.json("reply")] == ["late", "first", "second"]
    if allowed:
        assert "expired" in late["error"]
        assert decoded(first["jpeg"]).shape == (720, 960)
        assert (first["frame_size"], len(first["scores"]), second["error"]) == ([128, 96], 1, TOO_MANY_PICTURES)
    else:
        assert "commands.allow_pictures" in first["error"]
        assert "jpeg" not in json.dumps(first)
