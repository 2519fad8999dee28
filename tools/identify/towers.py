"""SigLIP's two transformers as ONNX graphs, built from its publisher's checkpoint.

The publisher offers no ONNX file, and PyTorch would bring several gigabytes of CUDA with it. The names of the weights
and the order of the steps follow Zhai et al., "Sigmoid Loss for Language Image Pre-Training" (2023), as Hugging Face
stores it.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto, TensorProto, helper, numpy_helper
from safetensors import safe_open

Floats = NDArray[np.float32]

SIDE_PX, PATCH_PX, TOKENS = 224, 16, 64

_HEAD_WIDTH, _NORM_EPSILON = 64, 1e-6
_BLOCK = 128  # weights that share a scale
_MICROSOFT = "com.microsoft"


class Tower:
    """Gives one input's embedding, of length 1."""

    def __init__(self, model: ModelProto, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # others need the cores between looks
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def embed(self, values: NDArray[Any]) -> Floats:
        embedding = self._session.run(None, {"input": values[None]})[0].ravel()
        return np.asarray(embedding / np.linalg.norm(embedding))


def picture_tower(checkpoint: Path, threads: int = 1) -> Tower:
    """Its input is a picture of 3 × `SIDE_PX` × `SIDE_PX` values from -1 to 1."""
    graph = _TowerGraph(checkpoint, "vision_model")
    kernel = graph.weights("embeddings.patch_embedding.weight")
    bias = graph.weights("embeddings.patch_embedding.bias")
    patches = graph.node("Conv", "input", kernel, bias, strides=[PATCH_PX, PATCH_PX])
    patches = graph.node("Transpose", graph.node("Reshape", patches, [1, graph.width, -1]), perm=[0, 2, 1])
    tokens = graph.norm(graph.encoder(patches), "post_layernorm")

    # One learned query attends to every patch.
    weights = np.split(graph.weights("head.attention.in_proj_weight"), 3)
    biases = np.split(graph.weights("head.attention.in_proj_bias"), 3)
    query = graph.weights("head.probe") @ weights[0].T + biases[0]
    keys, values = graph.product(tokens, weights[1], biases[1]), graph.product(tokens, weights[2], biases[2])
    pooled = graph.linear(graph.attention(query, keys, values), "head.attention.out_proj")
    embedding = graph.node("Add", pooled, graph.perceptron(graph.norm(pooled, "head.layernorm"), "head.mlp"))
    return Tower(graph.model(TensorProto.FLOAT, [1, 3, SIDE_PX, SIDE_PX], embedding), threads)


def text_tower(checkpoint: Path) -> Tower:
    """Its input is `TOKENS` token numbers."""
    graph = _TowerGraph(checkpoint, "text_model")
    words = graph.node("Gather", graph.weights("embeddings.token_embedding.weight"), "input")
    tokens = graph.norm(graph.encoder(words), "final_layer_norm")
    embedding = graph.linear(graph.node("Gather", tokens, [TOKENS - 1], axis=1), "head")
    return Tower(graph.model(TensorProto.INT64, [1, TOKENS], embedding))


class _TowerGraph:
    """Each step adds its nodes, and returns the name of its result."""

    def __init__(self, checkpoint: Path, tower: str) -> None:
        self._checkpoint, self._tower = checkpoint, tower
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid(_MICROSOFT, 1)]
        self._model = helper.make_model(helper.make_graph([], tower, [], []), ir_version=9, opset_imports=opsets)
        self._positions = self.weights("embeddings.position_embedding.weight")
        self.width = self._positions.shape[1]

    def weights(self, name: str) -> Floats:
        # The file is mapped into memory, so what has been read would stay resident for as long as it is open.
        with safe_open(self._checkpoint, "numpy") as file:
            return np.asarray(file.get_tensor(f"{self._tower}.{name}"), np.float32)

    def encoder(self, tokens: str) -> str:
        with safe_open(self._checkpoint, "numpy") as file:
            names = file.keys()
        depth = sum(name.startswith(self._tower) and name.endswith("q_proj.weight") for name in names)
        tokens = self.node("Add", tokens, self._positions)
        for number in range(depth):
            layer = f"encoder.layers.{number}"
            normed = self.norm(tokens, f"{layer}.layer_norm1")
            attended = self.attention(*(self.linear(normed, f"{layer}.self_attn.{part}_proj") for part in "qkv"))
            tokens = self.node("Add", tokens, self.linear(attended, f"{layer}.self_attn.out_proj"))
            normed = self.norm(tokens, f"{layer}.layer_norm2")
            tokens = self.node("Add", tokens, self.perceptron(normed, f"{layer}.mlp"))
        return tokens

    def attention(self, *queries_keys_values: str | Floats) -> str:
        heads = self.width // _HEAD_WIDTH
        return self.node("MultiHeadAttention", *queries_keys_values, domain=_MICROSOFT, num_heads=heads)

    def perceptron(self, tokens: str, name: str) -> str:
        hidden = self.node("FastGelu", self.linear(tokens, f"{name}.fc1"), domain=_MICROSOFT)
        return self.linear(hidden, f"{name}.fc2")

    def norm(self, tokens: str, name: str) -> str:
        scale, bias = self.weights(f"{name}.weight"), self.weights(f"{name}.bias")
        return self.node("LayerNormalization", tokens, scale, bias, epsilon=_NORM_EPSILON)

    def linear(self, tokens: str, name: str) -> str:
        return self.product(tokens, self.weights(f"{name}.weight"), self.weights(f"{name}.bias"))

    def product(self, tokens: str, weights: Floats, bias: Floats) -> str:
        """In 8 bits. A few of a token's values are huge, so each block has its own scale, here and in the runtime."""
        outputs, inputs = weights.shape
        blocks = weights.reshape(outputs, -1, _BLOCK)
        scales = np.abs(blocks).max(axis=2, keepdims=True, initial=1e-12) / 127
        levels = (np.rint(blocks / scales) + 128).astype(np.uint8)
        shape = {"K": inputs, "N": outputs, "bits": 8, "block_size": _BLOCK, "accuracy_level": 4}  # 4 is int8
        product = self.node("MatMulNBits", tokens, levels, scales.ravel(), domain=_MICROSOFT, **shape)
        return self.node("Add", product, bias)

    def node(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = f"{operator}_{len(self._model.graph.node)}"
        self._model.graph.node.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def model(self, input_type: int, input_shape: list[int], result: str) -> ModelProto:
        self._model.graph.input.append(helper.make_tensor_value_info("input", input_type, input_shape))
        self._model.graph.output.append(helper.make_tensor_value_info(result, TensorProto.FLOAT, [1, 1, self.width]))
        return self._model

    def _constant(self, values: ArrayLike) -> str:
        name = f"constant_{len(self._model.graph.initializer)}"
        self._model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name
