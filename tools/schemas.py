"""Generate the JSON Schemas from the types: `python -m farwatch.tools.schemas firmware_config/schemas`."""

import json
from pathlib import Path

import typer
from pydantic import BaseModel

from farwatch.edge.config import Config
from farwatch.edge.protocol.commands import (
    ArmCommand,
    PictureCommand,
    PictureReply,
    Reply,
    RequestDocument,
    ResendCommand,
    ResendReply,
    WhyAnswer,
)
from farwatch.edge.protocol.documents import ConfigDocument, Envelope, KeysDocument
from farwatch.edge.protocol.events import MarkedEvent, MotionState, Notice
from farwatch.edge.protocol.health import Health
from farwatch.edge.protocol.report import Report
from farwatch.edge.protocol.software import UpgradeDocument
from farwatch.tools.fleet.file import FleetFile
from farwatch.tools.hub.alert import Alert
from farwatch.tools.notify.routes import RoutesFile

_READ: dict[str, type[BaseModel]] = {
    "config": Config,
    "fleet": FleetFile,
    "routes": RoutesFile,
    "envelope": Envelope,
    "document-config": ConfigDocument,
    "document-keys": KeysDocument,
    "document-request": RequestDocument,
    "document-upgrade": UpgradeDocument,
    "command-arm": ArmCommand,
    "command-picture": PictureCommand,
    "command-resend": ResendCommand,
}
_SENT: dict[str, type[BaseModel]] = {
    "event": MarkedEvent,
    "notice": Notice,
    "alert": Alert,
    "health": Health,
    "motion": MotionState,
    "reply": Reply,
    "reported": Report,
    "answer-why": WhyAnswer,
    "reply-picture": PictureReply,
    "reply-resend": ResendReply,
}


def schemas() -> dict[str, str]:
    """The text of each schema, by file name."""
    found = {name: model.model_json_schema() for name, model in _READ.items()}
    found |= {name: model.model_json_schema(mode="serialization") for name, model in _SENT.items()}
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{name}.json": json.dumps(dialect | schema | {"title": f"farwatch {name}"}, indent=2) + "\n"
        for name, schema in found.items()
    }


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in schemas().items():
        (folder / name).write_text(text)


if __name__ == "__main__":
    typer.run(main)
