"""`farwatch train` at a tiny effort. What a whole run achieves is in docs/figures/events.md."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from farwatch.edge.config.profiles import PROFILES
from farwatch.edge.events.crops import PLANES, network_inputs
from farwatch.edge.events.detections import Looks
from farwatch.edge.events.network import Network
from farwatch.edge.events.peaks import Peaks
from farwatch.kernels.history import SIDE
from farwatch.tools.cli import main
from farwatch.tools.synthetic.walk import walk
from support.video import write_video

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")

OLD_MODEL = Path(__file__).parents[2] / "stored/version-2/yard.onnx"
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
    printed = capsys.readouterr().out
    assert "This test cannot show a cure" in printed
    rows = [line.split("|")[1].strip() for line in printed.splitlines() if line.startswith("| ")]
    assert rows == ["Model", "before", "after"]


def test_the_first_network_learns_to_tell_targets_from_clutter():
    """An older model picks the looks, since the shipped one keeps only the clutter that is hardest for itself."""
    from farwatch.tools.train.footage import generated_footage
    from farwatch.tools.train.looking import Lessons, RecentSamples, looking_loss
    from farwatch.tools.train.model import TorchModel
    from farwatch.tools.train.samples import watch
    from farwatch.tools.train.training_clip import TrainingClip

    random, (taught, unseen) = np.random.default_rng(0), (RecentSamples(50_000) for _ in range(2))
    for samples in [taught] * 150 + [unseen] * 40:
        samples.add(watch(TrainingClip(generated_footage(random), random, [], []), Network(OLD_MODEL), random)[1])
    torch.manual_seed(0)
    model = TorchModel()

    def share_ranked_rightly(samples):
        is_target, inputs = samples.facts["is_target"][: samples.count], network_inputs(samples.crops[: samples.count])
        with torch.no_grad():
            logits = model({name: torch.from_numpy(planes) for name, planes in inputs.items()})[:, 0].numpy()
        return np.mean(logits[is_target == 1, None] > logits[is_target == 0])

    before, lessons = share_ranked_rightly(unseen), Lessons([model.towers, model.head], steps=300, rate=0.02)
    for crops, batch in taught.batches(300, random):
        lessons.learn(looking_loss(model, crops, batch))
    assert share_ranked_rightly(taught) > 0.9
    assert before < 0.6 < 0.7 < share_ranked_rightly(unseen)  # of clutter, mostly what fooled the older model is kept


def test_the_judge_learns_and_its_threshold_lets_the_chosen_number_of_false_tracks_by():
    from farwatch.tools.train.judging import score, set_threshold, teach_judging
    from farwatch.tools.train.model import TorchModel
    from farwatch.tools.train.replay import ROW, Replay

    def clips(seed):
        """In each, a target's third feature is higher than those of three false tracks."""
        rows = np.zeros((100, 4), ROW)
        rows["features"] = np.random.default_rng(seed).normal(0, 0.2, rows["features"].shape)
        rows["features"][:, 0, 2] += 1.5
        rows["target"][:, 1:], rows["track"] = -1, range(4)
        return [Replay(each, targets=1, megapixel_seconds=1) for each in rows]

    torch.manual_seed(0)
    teach_judging(model := TorchModel(), clips(0), steps=150, random=np.random.default_rng(0))
    set_threshold(model, clips(1), 0.05)
    found, targets, false_events, _ = score(model, clips(1), 0)
    assert (found, targets, false_events) == (100, 100, 5)


def test_a_twist_copies_one_target_into_a_group_and_leaves_the_stored_looks_alone():
    from farwatch.tools.train.twists import Twist

    peaks = Peaks.at_zoom(1, np.array([10, 200, 400], complex), np.array([9.0, 9, 9]))
    looks = Looks(0, peaks, np.full((3, 7), 5, np.float32), np.zeros(3, np.float32), 1, PROFILES["far"])
    twist = Twist(strangeness=1, doubt=0.5, leader=1, offsets=(0, 50j))
    twisted, targets = twist.applied(looks, np.array([0, 1, -1]))
    assert (twisted.peaks.places.tolist(), targets.tolist()) == ([400, 200, 200 + 50j], [-1, 1, 1])
    assert twisted.outputs[:, 0].tolist() == [6, 2, 2]
    assert (looks.outputs == 5).all()


def test_pytorch_and_the_integer_kernels_run_the_same_network():
    from farwatch.tools.train.model import TorchModel

    inputs = {name: torch.from_numpy(planes) for name, planes in network_inputs(CROPS).items()}
    expected = TorchModel.load(Network().path)(inputs).detach()
    np.testing.assert_allclose(Network().look(CROPS), expected, atol=0.5)


def test_adapting_a_model_of_the_last_release_starts_from_its_first_network():
    from farwatch.tools.train.model import TorchModel

    weights = {each.name: onnx.numpy_helper.to_array(each) for each in onnx.load(OLD_MODEL).graph.initializer}
    loaded = TorchModel.load(OLD_MODEL).state_dict()
    assert {"towers.near.0.weight", "head.5.bias"} <= weights.keys() & loaded.keys()
    for name in weights.keys() & loaded.keys():
        np.testing.assert_array_equal(loaded[name], weights[name])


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
