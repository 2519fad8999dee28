"""Finds the model's file: in the user's folder, or at its publisher."""

import hashlib
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors import SafetensorError, safe_open

from farwatch.edge.errors import InputError

MODEL, REVISION = "google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
WEIGHTS = "model.safetensors"


def download(name: str) -> Path:
    """Once it is in Hugging Face's cache, this uses no network."""
    try:
        return Path(hf_hub_download(MODEL, name, revision=REVISION))
    except Exception as error:  # the client lets through those of the disk, and of whichever HTTP library it has
        cause = str(error).partition("\n")[0] or type(error).__name__
        fix = f"fetch its {name} elsewhere, and name the folder in --identify-model"
        raise InputError(f"the model {MODEL} cannot be downloaded ({cause}): {fix}") from None


def fingerprint(checkpoint: Path) -> str:
    """Tells one trained model from another without reading all of it. A file that was cut short is refused."""
    try:
        with safe_open(checkpoint, "numpy") as file:
            return hashlib.sha256(file.get_tensor("vision_model.head.probe").tobytes()).hexdigest()
    except (OSError, SafetensorError, TypeError) as error:
        raise InputError(f"{checkpoint} cannot be read as the model {MODEL}: {error}") from None
