"""The page's JSON, pictures and downloads."""

import io
from datetime import datetime, timezone
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from flask import Flask, Response, abort, request, send_file
from pydantic import BaseModel, Field, ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.routing import BaseConverter, IntegerConverter

from farwatch.edge.config.loading import Model
from farwatch.edge.config.section import NAME_PATTERN
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.protocol.commands import Index
from farwatch.edge.protocol.payload import Seq
from farwatch.tools.console import exports
from farwatch.tools.console.edits import Edit
from farwatch.tools.console.fleet_file import FleetEditor
from farwatch.tools.console.incident_list import MOST_JUDGED, IncidentList
from farwatch.tools.console.marks import MarkBatch, MarkWriter
from farwatch.tools.console.overview import Overview
from farwatch.tools.console.tuning import Tuner
from farwatch.tools.console.viewfinder import Viewfinder
from farwatch.tools.fleet.toml_editing import StaleFileError
from farwatch.tools.hub.filters import HistoryFilter, Mark
from farwatch.tools.hub.hub import JPEG_START, Hub
from farwatch.tools.identify.labels import Label

MAX_REQUEST_BYTES = 4 << 20

_NOT_UNDERSTOOD = "the console did not understand that; reload the page"
_PLAIN_WORDS = {
    404: "there is no such thing, or it is no longer kept",
    413: "that is too large",
    500: "the console has failed at that; its terminal says why",
}


class _Device(BaseConverter):
    regex = NAME_PATTERN


class _Number(IntegerConverter):
    regex = "[0-9]{1,15}"


class _PictureRequest(BaseModel):
    chip: tuple[Index, Index] | None = None


class _Marking(BaseModel):
    mark: Mark | None


class _Correction(BaseModel):
    numbers: Annotated[list[Seq], Field(max_length=MOST_JUDGED)]
    label: Label


def create_app(hub: Hub, fleet_file: FleetEditor) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.url_map.converters |= {"device": _Device, "number": _Number}
    app.register_error_handler(HTTPException, _in_plain_words)
    app.register_error_handler(StaleFileError, lambda error: ({"error": str(error)}, 409))
    app.register_error_handler(InputError, lambda error: ({"error": str(error)}, 400))
    app.register_error_handler(FarwatchError, lambda error: ({"error": str(error)}, 503))
    app.register_error_handler(OSError, lambda error: ({"error": f"a file cannot be written: {error.strerror}"}, 503))

    @app.get("/api/status")
    def status() -> dict[str, Any]:
        status = hub.status()
        status["changes"]["fleet"] = str(fleet_file.stamp())
        return status

    overview = Overview(hub, fleet_file)
    _serve_cameras(app, overview, Viewfinder(hub))
    _serve_alerts(app, hub, overview)
    _serve_review(app, hub)
    _serve_tuning(app, Tuner(hub, fleet_file), fleet_file)
    return app


def _serve_cameras(app: Flask, overview: Overview, viewfinder: Viewfinder) -> None:
    @app.get("/api/cameras")
    def cameras() -> list[dict[str, Any]]:
        return overview.rows()

    @app.get("/api/cameras/<device:device>")
    def camera(device: str) -> dict[str, Any]:
        return overview.rows(device)[0]

    @app.post("/api/cameras/<device:device>/forget")
    def forget(device: str) -> dict[str, Any]:
        overview.forget(device)
        return {}

    @app.post("/api/cameras/<device:device>/picture")
    def live_picture(device: str) -> dict[str, Any]:
        return viewfinder.picture(device, _body(_PictureRequest).chip).model_dump()

    @app.get("/api/plan")
    def plan() -> dict[str, Any]:
        return overview.plan(_filter())


def _serve_alerts(app: Flask, hub: Hub, overview: Overview) -> None:
    history = hub.history

    @app.get("/api/alerts")
    def alerts() -> list[dict[str, Any]]:
        return history.entries(_filter())

    @app.get("/api/alerts.csv")
    def alerts_as_csv() -> Response:
        response = Response(exports.as_csv(history.every_alert(_filter())), mimetype="text/csv")
        response.headers.set("Content-Disposition", "attachment", filename="alerts.csv")
        return response

    @app.get("/api/alerts/<number:number>.zip")
    def alert_as_zip(number: int) -> Response:
        (alert,) = history.entries(HistoryFilter.model_validate({"kind": "alert", "numbers": str(number)})) or abort(
            404
        )
        name = f"{alert['device']}-{datetime.fromtimestamp(alert['time'], timezone.utc):%Y%m%dT%H%M%SZ}.zip"
        return send_file(io.BytesIO(exports.as_zip(alert, history)), as_attachment=True, download_name=name)

    @app.get("/api/choices")
    def choices() -> dict[str, Any]:
        devices = sorted({*overview.devices(), *history.last_alerts()})
        return {"devices": devices, "zones": history.zone_names()}

    @app.get("/api/pictures/<number:number>")
    def picture(number: int) -> Response:
        content = history.picture(number) or abort(404)
        # This answers requests for a range, without which Safari plays no clip.
        return send_file(io.BytesIO(content), "image/jpeg" if content.startswith(JPEG_START) else "video/mp4")


def _serve_review(app: Flask, hub: Hub) -> None:
    incident_list, marks = IncidentList(hub.database, hub.history), MarkWriter(hub.history)

    @app.get("/api/incidents")
    def incidents() -> list[dict[str, Any]]:
        return incident_list.page(_filter())

    @app.post("/api/marks")
    def mark() -> dict[str, Any]:
        marks.store(_body(MarkBatch))
        return {}

    @app.post("/api/alerts/<number:number>/mark")
    def mark_one(number: int) -> dict[str, Any]:
        return {} if hub.history.mark(number, _body(_Marking).mark) else abort(404)

    @app.post("/api/labels")
    def correct_labels() -> dict[str, Any]:
        correction = _body(_Correction)
        hub.history.correct_labels(correction.numbers, correction.label)
        return {}

    @app.post("/api/alerts/<number:number>/delete-pictures")
    def delete_pictures(number: int) -> dict[str, Any]:
        hub.history.delete_pictures(number)
        return {}


def _serve_tuning(app: Flask, tuner: Tuner, fleet_file: FleetEditor) -> None:
    @app.get("/api/cameras/<device:device>/zones")
    def zones(device: str) -> dict[str, Any]:
        settings = tuner.in_force(device)
        return settings.model_dump(mode="json")["zones"] if settings else {}

    @app.get("/api/cameras/<device:device>/tuning")
    def tuning(device: str) -> dict[str, Any]:
        return tuner.starting_point(device)

    @app.get("/api/cameras/<device:device>/offers")
    def offers(device: str) -> list[dict[str, Any]]:
        return tuner.offers(device, _time_zone())

    @app.post("/api/cameras/<device:device>/preview")
    def preview(device: str) -> dict[str, Any]:
        return tuner.preview(device, _body(Edit), _time_zone())

    @app.post("/api/cameras/<device:device>/save")
    def save(device: str) -> dict[str, Any]:
        return tuner.save(device, _body(Edit))

    @app.post("/api/cameras/<device:device>/revert")
    def revert(device: str) -> dict[str, Any]:
        fleet_file.revert(device)
        return {}

    @app.get("/api/cameras/<device:device>/rollout")
    def rollout(device: str) -> dict[str, Any]:
        return fleet_file.rollout(device, request.args.get("key"))


def _filter() -> HistoryFilter:
    try:
        return HistoryFilter.model_validate({key: value for key, value in request.args.items() if key != "token"})
    except ValidationError as error:
        raise InputError(f"the filter “{error.errors()[0]['loc'][0]}” in this address makes no sense") from None


def _time_zone() -> ZoneInfo:
    """The browser's, in which a schedule is offered."""
    try:
        return ZoneInfo(request.args.get("time_zone", "UTC"))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo("UTC")


def _body(model: type[Model]) -> Model:
    try:
        return model.model_validate(request.get_json())
    except ValidationError as error:
        match error.errors()[0]:
            case {"loc": ("draft", "zones", name, *_), "type": "value_error", "ctx": {"error": cause}}:
                raise InputError(f"zone “{name}”: {cause}") from None
        raise InputError(_NOT_UNDERSTOOD) from None


def _in_plain_words(error: HTTPException) -> tuple[dict[str, Any], int]:
    code = error.code or 500
    return {"error": error.description if code in (401, 403) else _PLAIN_WORDS.get(code, _NOT_UNDERSTOOD)}, code
