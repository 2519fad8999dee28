"""What all JSON on the wire has in common. Consumers must ignore fields and values that they do not know."""

from datetime import datetime, timezone
from typing import Annotated, Any
from uuid import uuid4

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, PlainSerializer, WithJsonSchema


def _to_milliseconds(time: datetime) -> str:
    return time.astimezone(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


Timestamp = Annotated[
    AwareDatetime,
    PlainSerializer(_to_milliseconds, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
Seq = Annotated[int, Field(ge=0, le=1 << 53)]


def new_id() -> str:
    return uuid4().hex


def short_id() -> str:
    """For the few things of which one device has many, and that must fit a small packet."""
    return new_id()[-12:]


def absent_by_default() -> Any:
    """A field that is left out of the JSON while it is None."""
    return Field(default=None, exclude_if=lambda value: value is None)


class Payload(BaseModel):
    """JSON on the wire, by `model_dump_json()`."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, serialize_by_alias=True, validate_by_name=True
    )
