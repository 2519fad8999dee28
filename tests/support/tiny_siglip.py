"""A checkpoint in SigLIP's form, small and random, so that quick tests need no download."""

import numpy as np
from safetensors.numpy import save_file

from farwatch.tools.identify import checkpoint, classifier
from farwatch.tools.identify.prompts import NOUNS

WIDTH, DEPTH = 128, 2


def random_weights():
    shapes = {
        "embeddings.patch_embedding.weight": (WIDTH, 3, 16, 16),
        "embeddings.patch_embedding.bias": (WIDTH,),
        "embeddings.position_embedding.weight": (196, WIDTH),
        "head.probe": (1, 1, WIDTH),
        "head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "head.attention.in_proj_bias": (3 * WIDTH,),
    }
    layers = [f"encoder.layers.{number}" for number in range(DEPTH)]
    norms = ["post_layernorm", "head.layernorm", *(f"{layer}.layer_norm{n}" for layer in layers for n in (1, 2))]
    linears = ["head.attention.out_proj"]
    linears += [f"{layer}.self_attn.{part}_proj" for layer in layers for part in ("q", "k", "v", "out")]
    linears += [f"{owner}.mlp.fc{n}" for owner in ("head", *layers) for n in (1, 2)]
    shapes |= {f"{name}.weight": (WIDTH, WIDTH) for name in linears}
    shapes |= {f"{name}.bias": (WIDTH,) for name in linears + norms}
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.1, shape) for name, shape in shapes.items()}
    return weights | {f"{name}.weight": random.normal(1, 0.1, WIDTH) for name in norms}


def write_checkpoint(folder, weights):
    stored = {f"vision_model.{name}": values.astype(np.float32) for name, values in weights.items()}
    save_file(stored, folder / checkpoint.WEIGHTS)
    return folder / checkpoint.WEIGHTS


def install(folder, monkeypatch):
    """Write one to `folder`, with embeddings that go with it. To it, every picture is a person."""
    weights = random_weights()
    weights["head.mlp.fc2.bias"][0] = 1000
    path = write_checkpoint(folder, weights)
    nouns = np.zeros((sum(map(len, NOUNS.values())), WIDTH))
    nouns[0, 0] = 0.1
    np.savez(folder / "prompts.npz", nouns=nouns, fingerprint=checkpoint.fingerprint(path))
    monkeypatch.setattr(classifier, "EMBEDDINGS", folder / "prompts.npz")
    return folder
