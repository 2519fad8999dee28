"""Which entries of the history are wanted."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from farwatch.edge.protocol.payload import Seq
from farwatch.tools.identify.labels import UNKNOWN, Label

MOST_ENTRIES = 200
IS_CERTAIN = f"(level = 'confirmed' OR label != '{UNKNOWN}')"

Mark = Literal["real", "false"]
Numbers = Annotated[list[Seq], Field(max_length=MOST_ENTRIES), BeforeValidator(lambda text: text.split(","))]

_CONDITIONS = {
    "device": "device = :device",
    # What a gap lost, or a flood held back, may have been in any zone.
    "zone": "(kind != 'alert' OR EXISTS (SELECT 1 FROM zones WHERE entry = number AND zone = :zone))",
    "kind": "kind = :kind",
    "mark": "kind = 'alert' AND mark IS nullif(:mark, 'none')",
    "label": "label = :label",
    "certain": f"(kind != 'alert' OR {IS_CERTAIN})",
    "event": "name = :event AND kind = 'alert'",
    "incident": "incident = :incident",
    "placed": "placed",
    "since": "time >= :since",
    "until": "time < :until",
    "before": "(time, number) < (SELECT time, number FROM entries WHERE number = :before)",
    "after": "number > :after",
}


class HistoryFilter(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    device: str | None = None
    zone: str | None = None
    kind: Literal["alert"] | None = None
    mark: Mark | Literal["none"] | None = None
    label: Label | None = None
    certain: Annotated[Literal[True], BeforeValidator(lambda value: value in (True, "true") or value)] | None = None
    """Leave out the events that are neither confirmed nor labelled."""
    event: str | None = None
    incident: str | None = None
    placed: Literal[True] | None = None
    """Only alerts with a position."""
    since: float | None = None
    until: float | None = None
    before: Seq | None = None
    """The number of the last entry on the page before."""
    after: Seq | None = None
    """Only what was filed after the entry of this number."""
    numbers: Numbers | None = None
    limit: int = Field(default=30, ge=1, le=MOST_ENTRIES)

    def sql(self) -> tuple[str, dict[str, Any]]:
        """A condition, and its values."""
        values = self.model_dump(exclude_none=True)
        conditions = [condition for key, condition in _CONDITIONS.items() if key in values]
        if self.numbers:
            conditions.append(f"number IN ({','.join(map(str, self.numbers))})")
        return " AND ".join(conditions) or "TRUE", values
