"""Compile a detector's kernels ahead of its first frame. `farwatch install` runs this module as the service's user."""

import logging
import os
import sys

from farwatch.edge.config.detector import DetectorSettings
from farwatch.edge.detector.detector import Detector
from farwatch.edge.frame import MIN_SIDE
from farwatch.kernels import cache, detections, history, inputs, looks, network, track_features, tracking

log = logging.getLogger(__name__)


def precompile(settings: DetectorSettings) -> None:
    if not os.path.isdir(cache.FOLDER):  # noqa: PTH112 (Path's raises where a folder cannot be entered)
        log.info("compiling the kernels, once; on a Pi that takes minutes")
    Detector.from_settings(MIN_SIDE, MIN_SIDE, 1, settings).compile()
    for kernels in (detections, history, inputs, looks, network, track_features, tracking):
        kernels.compile_all()


if __name__ == "__main__":
    precompile(DetectorSettings.model_validate_json(sys.argv[1]))
    os.sync()  # the next step is often to pull the plug
