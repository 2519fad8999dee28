"""The base of every table in a config file."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Immutable and closed to unknown keys. A docstring under a field describes it in the JSON Schema."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)
