"""`farwatch train` at a tiny effort. What a whole run achieves is in docs/figures/events.md."""

import json

import numpy as np
import pytest

from farwatch.edge.events.crops import PLANES
from farwatch.edge.events.network import Network
from farwatch.kernels.history import SIDE
from farwatch.tools.cli import main
from farwatch.tools.synthetic.walk import walk
from support.video import write_video

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")

CROPS = np.random.default_rng(0).integers(90, 160, (5, PLANES, SIDE, SIDE), np.uint8)


def empty_clip(folder, frames=130, **meta):
    folder.mkdir(parents=True)
    write_video(folder / "video.mkv", walk(frames, (), (200, 192)))
    (folder / "meta.json").write_text(json.dumps({"fps": 10} | meta))
    return folder


def train(*arguments):
    return main(["train", *map(str, arguments), "--effort", "0.004"])


def test_a_seed_gives_the_same_model_and_held_out_footage_is_not_used(tmp_path, caplog):
    empty_clip(tmp_path / "corpus/set/field")
    assert train(tmp_path / "corpus", "--out", tmp_path / "first.onnx") == 0
    empty_clip(tmp_path / "corpus/set/lake", origin={"repository": "rick-oss/weather-now"})
    assert train(tmp_path / "corpus/set", "--out", tmp_path / "again.onnx") == 0
    assert (tmp_path / "first.onnx").read_bytes() == (tmp_path / "again.onnx").read_bytes()
    assert "lake" in caplog.text
    assert Network(tmp_path / "first.onnx").look(CROPS).std() > 0


def test_adapting_starts_from_the_shipped_model_and_reports_before_and_after(tmp_path, capsys):
    footage = empty_clip(tmp_path / "yard") / "video.mkv"
    assert train("--from", "shipped", "--empty", footage, "--out", tmp_path / "yard.onnx") == 0
    change = np.abs(Network(tmp_path / "yard.onnx").look(CROPS) - Network().look(CROPS)).max()
    assert 0 < change < 3
    rows = [line.split("|")[1].strip() for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    assert rows == ["Model", "before", "after"]


def test_pytorch_and_opencv_run_the_same_network():
    from farwatch.edge.events.crops import network_inputs
    from farwatch.tools.train.model import Model

    inputs = {name: torch.from_numpy(planes) for name, planes in network_inputs(CROPS).items()}
    np.testing.assert_allclose(Model.load(Network().path)(inputs).detach(), Network().look(CROPS), atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give folders"),
        (["--empty", "short/video.mkv"], "at least 120 frames"),
        (["--empty", "short/video.mkv", "--from", "short/meta.json"], "meta.json: this model is damaged"),
        (["missing"], "no such folder"),
    ],
)
def test_bad_input_is_refused_before_any_work(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(empty_clip(tmp_path / "short", 70).parent)
    assert train(*arguments, "--out", "model.onnx") == 2
    assert cause in capsys.readouterr().err
