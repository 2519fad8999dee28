"""Compares a close-up with the prompts.

The prompts' embeddings ship with farwatch, so that a hub needs neither the tokenizer nor the text tower. After a change
to the prompts or the model, `python -m farwatch.tools.identify.classifier` writes them again.
"""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from farwatch.edge.errors import InputError
from farwatch.tools.identify import checkpoint, towers
from farwatch.tools.identify.labels import LABELS, Part
from farwatch.tools.identify.prompts import NOUNS, TEMPLATES, sentences

EMBEDDINGS = Path(__file__).with_name("prompts.npz")
MOST_BYTES, LEAST_SIDE_PX, MOST_SIDE_PX = 1_000_000, 8, 1024

_LOGIT_SCALE = 112.7  # the model's own, as it was trained
_END_TOKEN, _PAD_TOKEN = 1, 0


class Classifier:
    def __init__(self, folder: Path | None, threads: int) -> None:
        weights = folder / checkpoint.WEIGHTS if folder else checkpoint.download(checkpoint.WEIGHTS)
        with np.load(EMBEDDINGS) as stored:
            self._nouns, fingerprint = stored["nouns"].astype(np.float32), stored["fingerprint"]
        if checkpoint.fingerprint(weights) != fingerprint:
            raise InputError(f"{weights} is another model than {checkpoint.MODEL}")
        self._tower = towers.picture_tower(weights, threads)
        # A label with many nouns has more chances to match. The root is halfway between their sum and their mean.
        counts = np.array([len(NOUNS[label]) for label in LABELS])
        self._labels_of_nouns = np.repeat(np.diag(counts**-0.5), counts, axis=0)

    def open(self, jpeg: bytes, part: Part | None) -> Image.Image | None:
        """None for what no camera would send. Its size is checked before any of it is decoded."""
        if len(jpeg) > MOST_BYTES:
            return None
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", Image.DecompressionBombWarning)
                picture = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
            if max(picture.size) > MOST_SIDE_PX or picture.info.get("progressive"):  # which may have endless scans
                return None
            x, y, width, height = part or (0, 0, *picture.size)
            is_inside = min(x, y) >= 0 and x + width <= picture.width and y + height <= picture.height
            if not is_inside or min(width, height) < LEAST_SIDE_PX:
                return None
            return picture.convert("RGB").crop((x, y, x + width, y + height))
        except (OSError, ValueError, Image.DecompressionBombError):
            return None

    def chances(self, picture: Image.Image) -> list[float]:
        """Of each of `LABELS`."""
        pixels = np.asarray(picture.resize((towers.SIDE_PX,) * 2, Image.Resampling.BICUBIC), np.float32)
        logits = _LOGIT_SCALE * self._nouns @ self._tower.embed(pixels.transpose(2, 0, 1) / 127.5 - 1)
        weights = np.exp(logits - logits.max()) @ self._labels_of_nouns
        return [float(weight) for weight in weights / weights.sum()]


def write_embeddings() -> None:
    """A noun's embedding is the mean over the templates."""
    from sentencepiece import SentencePieceProcessor

    tokenizer = SentencePieceProcessor(str(checkpoint.download("tokenizer.model")))
    weights = checkpoint.download(checkpoint.WEIGHTS)
    tower, embeddings = towers.text_tower(weights), []
    for sentence in sentences():
        tokens = [*tokenizer.encode(sentence), _END_TOKEN]
        embeddings.append(tower.embed(np.array(tokens + [_PAD_TOKEN] * (towers.TOKENS - len(tokens)))))
    nouns = np.reshape(embeddings, (-1, len(TEMPLATES), embeddings[0].size)).mean(axis=1)
    nouns /= np.linalg.norm(nouns, axis=1, keepdims=True)
    fingerprint = checkpoint.fingerprint(weights)
    np.savez_compressed(EMBEDDINGS, nouns=nouns.astype(np.float16), sentences=sentences(), fingerprint=fingerprint)


if __name__ == "__main__":
    write_embeddings()
