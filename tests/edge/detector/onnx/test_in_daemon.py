import pytest

from farwatch.edge.detector.onnx import session
from farwatch.tools.synthetic.walk import walk
from support.broker import Subscriber, eventually, mosquitto
from support.daemon import running, write_config
from support.video import write_video


def watch(folder, video, **detector):
    """Run the daemon to the end of the video. Return its events' places and scores, and its last `problems`."""
    folder.mkdir()
    with mosquitto(folder) as broker, Subscriber(broker) as heard:
        with running(write_config(folder, video, broker.url, detector=detector)):
            eventually(lambda: b"offline" in heard.payloads("availability"), timeout=120)
        events, problems = heard.json("event"), heard.json("health")[-1]["problems"]
    places = [[event["type"], event["frame"], event["box"], len(event["chips"])] for event in events]
    return places, [event["score"] for event in events], [problem for problem in problems if "ONNX" in problem]


@pytest.mark.parametrize("provider", ["cpu", "tensorrt"])
def test_the_daemon_gives_the_same_events_and_reports_a_missing_provider(provider, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "farwatch")
    monkeypatch.setattr(session.onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    video = write_video(tmp_path / "crossing.mkv", walk(80, range(45, 70)), fps=10)
    expected, expected_scores, _ = watch(tmp_path / "numba", video)
    events, scores, problems = watch(tmp_path / "onnx", video, backend="onnx", provider=provider)
    assert events == expected != []
    assert scores == pytest.approx(expected_scores, rel=0.01)
    assert ["has no TensorrtExecutionProvider" in problem for problem in problems] == [True] * (provider != "cpu")
    assert [message for message in caplog.messages if "ONNX" in message] == problems
