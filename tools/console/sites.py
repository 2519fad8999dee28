"""Where cameras stand and what they see, for the plan."""

import contextlib
import functools
import json
import math
from typing import Any

from pydantic import TypeAdapter

from farwatch.edge.config.site import SiteSettings
from farwatch.edge.events.geometry import Geometry
from farwatch.edge.protocol.payload import Side
from farwatch.tools.hub.cameras import MAX_CAMERAS, CameraState

_PERSON_M, _PERSON_PX = 1.7, 10
_SIZE = TypeAdapter(tuple[Side, Side])


def field_of_view(state: CameraState, in_fleet_file: object) -> dict[str, Any] | None:
    """By the config in force, or for a camera that has never reported, by the fleet file."""
    site = state.report.config.get("site") if state.report else in_fleet_file
    return _field_of_view(json.dumps([site, state.health and state.health.source.get("size")])) if site else None


@functools.lru_cache(MAX_CAMERAS)  # fitting landmarks takes a while
def _field_of_view(site_and_size: str) -> dict[str, Any] | None:
    table, size = json.loads(site_and_size)
    try:
        site = SiteSettings.model_validate({key: table[key] for key in SiteSettings.model_fields if key in table})
    except ValueError:
        return None
    view = site.model_dump(include={"latitude", "longitude", "fov_deg"})
    view |= {"heading_deg": None if site.landmarks else site.heading_deg, "reach_m": None}
    with contextlib.suppress(ValueError):  # there is no frame yet, or the landmarks do not fit it
        geometry = Geometry(site, *_SIZE.validate_python(size))
        reach_m = geometry.reach_m(_PERSON_M, _PERSON_PX)
        view |= {
            "heading_deg": math.degrees(geometry.aim.bearing),
            "reach_m": reach_m and min(reach_m, geometry.horizon_m),
        }
    return view
