"""What all JSON on the wire has in common. Consumers must ignore fields and values that they do not know."""

from datetime import datetime, timezone
from typing import Annotated, Any, TypeVar
from uuid import uuid4

from pydantic import (
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
)

from farwatch.edge.frame import MAX_SIDE

Choices = TypeVar("Choices")

HEARD = "heard"
"""The context in which a device's payload is validated by its reader."""
LARGEST_NUMBER = 1 << 53

_LONGEST_WORD = 128


def _to_milliseconds(time: datetime) -> str:
    return time.astimezone(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _admit_new_word(value: object, check: ValidatorFunctionWrapHandler, info: ValidationInfo) -> object:
    return value if info.context == HEARD and isinstance(value, str) and len(value) <= _LONGEST_WORD else check(value)


Open = Annotated[Choices, WrapValidator(_admit_new_word)]
"""A sender keeps to these choices. A reader may meet others, from a later version."""
Timestamp = Annotated[
    AwareDatetime,
    PlainSerializer(_to_milliseconds, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
Seq = Annotated[int, Field(ge=0, le=LARGEST_NUMBER)]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Word = Annotated[str, Field(max_length=_LONGEST_WORD)]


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
