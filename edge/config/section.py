"""What all tables of a config file share: their base, names and paths."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo


class Section(BaseModel):
    """Immutable and closed to unknown keys. A docstring under a field describes it in the JSON Schema."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


NAME_PATTERN = r"[A-Za-z0-9_-]{1,64}"
Name = Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]


def beside_config(path: Path, info: ValidationInfo) -> Path:
    """Resolve a relative path from the config file's folder, so that it means the same wherever farwatch starts."""
    if "\0" in str(path):
        raise ValueError("a path cannot hold a NUL character")
    return Path((info.context or {}).get("folder", ""), os.path.expanduser(path))  # noqa: PTH111 (Path's can raise)


ConfigPath = Annotated[Path, AfterValidator(beside_config)]
