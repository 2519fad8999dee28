"""A new version's first run, as the service's user, while the old one watches. The installer calls it by this name."""

import os
import sys
from pathlib import Path

import farwatch.edge.daemon.loop  # noqa: F401 (to find what fails at import)
from farwatch.edge.config.device import load_device
from farwatch.edge.detector.precompile import precompile
from farwatch.edge.errors import FarwatchError
from farwatch.edge.fleet.chooser import settle


def main(config: Path) -> None:
    try:
        settled = settle(load_device(config), lambda camera: precompile(camera.config.detector))
    except Exception as error:  # the last line is reported, and other messages than farwatch's may hold a password
        sys.exit(str(error) if isinstance(error, FarwatchError) else f"it raised {type(error).__name__}")
    if settled.fault:
        sys.exit(settled.fault)
    os.sync()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
