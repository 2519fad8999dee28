import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from farwatch.edge.errors import InputError
from farwatch.tools.cli import main
from farwatch.tools.identify import classifier, towers
from farwatch.tools.identify.labeller import load_labeller
from farwatch.tools.identify.prompts import sentences
from support import needs, tiny_siglip


def picture(size=(64, 64), mode="RGB", format="JPEG", colour="grey", **options):
    file = io.BytesIO()
    Image.new(mode, size, colour).save(file, format, **options)
    return file.getvalue()


def claiming(side_px):
    jpeg = picture()
    start = jpeg.index(b"\xff\xc0") + 5
    return jpeg[:start] + 2 * side_px.to_bytes(2, "big") + jpeg[start + 4 :]


@pytest.fixture
def labeller(tmp_path, monkeypatch):
    return load_labeller(tiny_siglip.install(tmp_path, monkeypatch))


def plain_embedding(weights, pixels):
    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def perceptron(x, name):
        x = linear(x, f"{name}.fc1")
        return linear(x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))), f"{name}.fc2")

    def attention(*inputs):
        queries, keys, values = (x.reshape(len(x), -1, 64) for x in inputs)
        shares = np.exp(np.einsum("qhd,khd->hqk", queries, keys) / 8)
        return np.einsum("hqk,khd->qhd", shares / shares.sum(-1, keepdims=True), values).reshape(len(queries), -1)

    patches = pixels.reshape(3, 14, 16, 14, 16).transpose(1, 3, 0, 2, 4).reshape(196, -1)
    x = patches @ weights["embeddings.patch_embedding.weight"].reshape(tiny_siglip.WIDTH, -1).T
    x += weights["embeddings.patch_embedding.bias"] + weights["embeddings.position_embedding.weight"]
    for layer in (f"encoder.layers.{number}" for number in range(tiny_siglip.DEPTH)):
        normed = norm(x, f"{layer}.layer_norm1")
        attended = attention(*(linear(normed, f"{layer}.self_attn.{part}_proj") for part in "qkv"))
        x += linear(attended, f"{layer}.self_attn.out_proj")
        x += perceptron(norm(x, f"{layer}.layer_norm2"), f"{layer}.mlp")
    x = norm(x, "post_layernorm")
    matrices, biases = (np.split(weights[f"head.attention.in_proj_{part}"], 3) for part in ("weight", "bias"))
    inputs = zip((weights["head.probe"][0], x, x), matrices, biases, strict=True)
    x = linear(attention(*(each @ matrix.T + bias for each, matrix, bias in inputs)), "head.attention.out_proj")
    x += perceptron(norm(x, "head.layernorm"), "head.mlp")
    return x[0] / np.linalg.norm(x)


def test_the_graph_in_8_bits_agrees_with_a_plain_transformer(tmp_path):
    weights = tiny_siglip.random_weights()
    pixels = np.random.default_rng(1).uniform(-1, 1, (3, 224, 224)).astype(np.float32)
    embedding = towers.picture_tower(tiny_siglip.write_checkpoint(tmp_path, weights)).embed(pixels)
    assert np.linalg.norm(embedding - plain_embedding(weights, pixels)) < 0.04  # a dozen products, each good to 1%


def test_the_shipped_embeddings_are_those_of_the_prompts():
    with np.load(classifier.EMBEDDINGS) as stored:
        assert stored["sentences"].tolist() == sentences(), "run: python -m farwatch.tools.identify.classifier"


def test_odd_pictures_cost_only_their_label(labeller):
    odd = [b"", b"\xff\xd8\xff", picture()[:-40], picture(format="PNG"), picture((1, 1)), picture(progressive=True)]
    odd += [claiming(2000), claiming(12_000), claiming(65_000), picture() + bytes(classifier.MOST_BYTES)]
    assert [labeller.label("event", jpeg) for jpeg in odd] == ["unknown"] * len(odd)
    assert labeller.label("event", picture(), part=(40, 40, 10**9, 10**9)) == "unknown"
    assert labeller.label("event", picture(), part=(8, 8, 40, 40)) == "person"
    assert [labeller.label(mode, picture((90, 40), mode)) for mode in ("L", "CMYK")] == ["person"] * 2


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.integers(0, len(picture()) - 1), st.integers(0, 255), max_size=6))
def test_no_damage_to_a_picture_raises(labeller, changes):
    damaged = bytes(changes.get(index, byte) for index, byte in enumerate(picture()))
    assert labeller.label("event", damaged) in ("person", "unknown")


def test_a_folder_without_the_right_model_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"model\.safetensors cannot be read.*No such file"):
        load_labeller(tmp_path)
    path = tiny_siglip.write_checkpoint(tmp_path, tiny_siglip.random_weights())
    with pytest.raises(InputError, match="is another model than google/siglip2"):
        load_labeller(tmp_path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="cannot be read"):
        load_labeller(tmp_path)


@pytest.mark.slow
def test_a_failed_download_is_one_line_with_the_way_round_it(tmp_path):
    away = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    script = "from farwatch.tools.identify.labeller import load_labeller; load_labeller(None)"
    result = subprocess.run([sys.executable, "-c", script], env=os.environ | away, capture_output=True, text=True)
    assert "InputError: the model google/siglip2" in result.stderr.splitlines()[-1]
    assert result.stderr.endswith("name the folder in --identify-model\n")


@pytest.mark.slow
def test_the_real_model_names_real_walkers_and_nothing_in_a_blank_picture(capsys):
    video = needs.corpus("movers/ltir_people/video.mp4")
    assert main(["scan", str(video), "--identify", "--json"]) == 0
    labels = {event["end"]["label"] for event in json.loads(capsys.readouterr().out)["events"]}
    assert labels - {"unknown"} == {"person"}
    labeller = load_labeller(None)
    assert {labeller.label(colour, picture(colour=colour)) for colour in ("black", "grey", "white")} == {"unknown"}
