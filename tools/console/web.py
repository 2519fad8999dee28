"""The page's JSON and pictures."""

from typing import Any

from flask import Flask, Response, abort, request
from pydantic import BaseModel
from werkzeug.exceptions import HTTPException
from werkzeug.routing import BaseConverter

from farwatch.edge.config.loading import Model, validate
from farwatch.edge.config.section import NAME_PATTERN
from farwatch.edge.errors import FarwatchError, InputError
from farwatch.edge.protocol.commands import Index
from farwatch.tools.console.cameras import CameraState
from farwatch.tools.console.client import BrokerClient
from farwatch.tools.console.history import Filter
from farwatch.tools.console.tuning import Edit, Tuner

MAX_REQUEST_BYTES = 4 << 20


class _Device(BaseConverter):
    regex = NAME_PATTERN


class _PictureRequest(BaseModel):
    chip: tuple[Index, Index] | None = None


def create_app(client: BrokerClient, tuner: Tuner) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.url_map.converters["device"] = _Device
    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    app.register_error_handler(InputError, lambda error: ({"error": str(error)}, 400))
    app.register_error_handler(FarwatchError, lambda error: ({"error": str(error)}, 503))
    history = client.history

    def camera_rows(devices: set[str]) -> list[dict[str, Any]]:
        states, last_alerts = client.cameras.states, history.last_alerts()
        return [
            states.get(device, CameraState()).row() | {"device": device, "last_alert": last_alerts.get(device)}
            for device in sorted(devices)
        ]

    @app.get("/api/status")
    def status() -> dict[str, Any]:
        return client.status()

    @app.get("/api/cameras")
    def cameras() -> list[dict[str, Any]]:
        return camera_rows({*client.cameras.states.copy(), *tuner.devices()})

    @app.get("/api/cameras/<device:device>")
    def camera(device: str) -> dict[str, Any]:
        return camera_rows({device})[0]

    @app.get("/api/alerts")
    def alerts() -> list[dict[str, Any]]:
        return history.entries(validate(Filter, {k: v for k, v in request.args.items() if k != "token"}, "the filter"))

    @app.get("/api/choices")
    def choices() -> dict[str, Any]:
        return {
            "devices": sorted({*client.cameras.states.copy(), *history.last_alerts()}),
            "zones": history.zone_names(),
        }

    @app.get("/api/pictures/<int(max=9007199254740992):number>")
    def picture(number: int) -> Response:
        return Response(history.picture(number) or abort(404), mimetype="image/jpeg")

    @app.post("/api/cameras/<device:device>/picture")
    def live_picture(device: str) -> dict[str, Any]:
        return client.live_picture(device, _body(_PictureRequest).chip).model_dump()

    @app.get("/api/cameras/<device:device>/zones")
    def zones(device: str) -> dict[str, Any]:
        settings = tuner.in_force(device)
        return settings.model_dump(mode="json")["zones"] if settings else {}

    @app.get("/api/cameras/<device:device>/tuning")
    def tuning(device: str) -> dict[str, Any]:
        return tuner.starting_point(device)

    @app.post("/api/cameras/<device:device>/preview")
    def preview(device: str) -> dict[str, Any]:
        return tuner.preview(device, _body(Edit))

    @app.post("/api/cameras/<device:device>/save")
    def save(device: str) -> dict[str, Any]:
        return tuner.save(device, _body(Edit))

    return app


def _body(model: type[Model]) -> Model:
    return validate(model, request.get_json(), "not accepted")
