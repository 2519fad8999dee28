"""What happened in a piece of footage."""

from dataclasses import dataclass

from farwatch.edge.frame import Frame
from farwatch.edge.pipeline import Step
from farwatch.edge.protocol.events import EventMessage, Notice
from farwatch.edge.view.state import ViewState
from farwatch.tools.scan.identifying import LabelledEnd


@dataclass
class LoggedEvent:
    start: EventMessage
    latest: EventMessage
    started_s: float
    ended_s: float

    @property
    def verdict(self) -> str:
        """Its level, and its label if it was asked for."""
        return (
            f"{self.latest.level}, {self.latest.label}" if isinstance(self.latest, LabelledEnd) else self.latest.level
        )

    @property
    def ending(self) -> str:
        """For people. Here, the pipeline shuts down when the footage ends."""
        reason = self.latest.reason or ""
        return "footage ended" if reason == "shutdown" else reason


@dataclass
class SightSpan:
    sight: ViewState
    start_s: float
    stop_s: float


class ScanLog:
    """Times are seconds into the footage."""

    def __init__(self) -> None:
        self.frames, self.seconds = 0, 0.0
        self.events: dict[str, LoggedEvent] = {}
        self.notices: list[tuple[float, Notice]] = []
        self.spans: list[SightSpan] = []

    def add(self, step: Step, frame: Frame | None) -> None:
        if frame:
            self.frames, self.seconds = step.frame, frame.time
            if not self.spans or self.spans[-1].sight != step.sight:
                self.spans.append(SightSpan(step.sight, frame.time, frame.time))
            self.spans[-1].stop_s = frame.time
        for message in step.events:
            event = self.events.setdefault(message.event, LoggedEvent(message, message, self.seconds, self.seconds))
            event.latest, event.ended_s = message, self.seconds
        self.notices += [(self.seconds, notice) for notice in step.notices]

    def remarks(self) -> list[tuple[float, str]]:
        """The notices, and the times when the camera could not see well."""
        troubles = [
            (span.start_s, f"The view is {span.sight.state} ({span.sight.reason}) until {clock_text(span.stop_s)}.")
            for span in self.spans
            if span.sight.state in ("blind", "degraded")
        ]
        return sorted(troubles + [(seconds, notice.text) for seconds, notice in self.notices])

    def summary(self) -> dict[str, object]:
        return {
            "schema": 1,
            "frames": self.frames,
            "seconds": self.seconds,
            "events": [
                {"start": event.start.model_dump(mode="json"), "end": event.latest.model_dump(mode="json")}
                for event in self.events.values()
            ],
            "notices": [notice.model_dump(mode="json") for _, notice in self.notices],
            "sight": [{**span.sight._asdict(), "start_s": span.start_s, "stop_s": span.stop_s} for span in self.spans],
        }


def clock_text(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{tenths / 10:04.1f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
