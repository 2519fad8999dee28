"""A stand-in for Frigate's manual events and its login, made from its description of its HTTP API (0.16 and later)."""

import contextlib
import threading
from types import SimpleNamespace

from flask import Flask, request
from pydantic import BaseModel, ValidationError
from werkzeug.serving import make_server

from farwatch.tools.bench.loopback import HOST


class _Creation(BaseModel, extra="forbid", strict=True):
    sub_label: str | None = None
    score: float | None = 0
    duration: int | None = 30
    include_recording: bool | None = True
    draw: dict | None = {}


class _Ending(BaseModel, extra="forbid", strict=True):
    end_time: float | None = None


@contextlib.contextmanager
def frigate(cameras, login=None):
    """With `login`, a user and a password, it is like the port that asks for one."""
    app, events = Flask("frigate"), []
    app.register_error_handler(ValidationError, lambda error: ({"detail": str(error)}, 422))

    @app.before_request
    def check_token():
        is_allowed = not login or request.path == "/api/login" or request.headers.get("Authorization") == "Bearer t0ken"
        return None if is_allowed else ("", 401)

    @app.post("/api/login")
    def log_in():
        if (request.json["user"], request.json["password"]) != login:
            return {"message": "Login failed"}, 401
        return "", 200, {"Set-Cookie": "frigate_token=t0ken; HttpOnly; Path=/; Secure"}

    @app.get("/api/config")
    def config():
        return {"cameras": {name: {} for name in cameras}}

    @app.post("/api/events/<camera>/<label>/create")
    def create(camera, label):
        body = _Creation.model_validate(request.json)
        if camera not in cameras:
            return {"success": False, "message": f"{camera} is not a valid camera."}, 404
        events.append(SimpleNamespace(camera=camera, label=label, is_open=body.duration is None, **dict(body)))
        return {"success": True, "message": "Successfully created event.", "event_id": f"1.5-{len(events) - 1}"}

    @app.put("/api/events/1.5-<int:number>/end")
    def end(number):
        _Ending.model_validate(request.json)
        events[number].is_open = False
        return {"success": True, "message": "Event successfully ended."}

    server = make_server(HOST, 0, app)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield SimpleNamespace(address=f"{HOST}:{server.port}", events=events)
    finally:
        server.shutdown()
