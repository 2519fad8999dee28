"""Fill the kernel cache for one detector. `farwatch install` runs this module as the service's user."""

import os
import sys

from farwatch.edge.detector.detector import Detector
from farwatch.edge.detector.settings import DetectorSettings
from farwatch.edge.frame import MIN_SIDE

if __name__ == "__main__":
    Detector.from_settings(MIN_SIDE, MIN_SIDE, 1, DetectorSettings.model_validate_json(sys.argv[1])).compile()
    os.sync()  # the next step is often to pull the plug
