"""The page and its JSON, for this machine's own browser only."""

import re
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

_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?")  # any port, for an SSH tunnel
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Device(BaseConverter):
    regex = NAME_PATTERN


class _PictureRequest(BaseModel):
    chip: tuple[Index, Index] | None = None


def create_app(client: BrokerClient, tuner: Tuner) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.url_map.converters["device"] = _Device
    app.before_request(_refuse_strangers)
    app.after_request(_add_headers)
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

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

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
        return history.entries(validate(Filter, request.args.to_dict(), "the filter"))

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


def _refuse_strangers() -> None:
    """The host check stops DNS rebinding, and the other two stop pages that are open in other tabs."""
    host, own = request.headers.get("Host", ""), f"http://{request.headers.get('Host')}"
    if not _OWN_HOST.fullmatch(host):
        abort(403, "the console answers only as 127.0.0.1 or localhost")
    site = request.headers.get("Sec-Fetch-Site", "none")
    if request.headers.get("Origin", own) != own or site not in ("none", "same-origin"):
        abort(403, "the console refuses requests from other sites; type its address into the browser")


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response
