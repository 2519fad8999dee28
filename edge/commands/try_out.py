"""A new version's first run, as the service's user, while the old one watches. The installer calls it by this name."""

import os
import sys
from pathlib import Path

import farwatch.edge.daemon.loop  # noqa: F401 (to find what fails at import)
from farwatch.edge.config.device import load_device
from farwatch.edge.detector.precompile import precompile
from farwatch.edge.errors import safe_message
from farwatch.edge.fleet.good_config import last_good


def main(config: Path) -> None:
    try:
        good = last_good(load_device(config)).prepared(lambda device: precompile(device.config.detector))
    except Exception as error:  # the last line is reported
        sys.exit(safe_message(error))
    if good.fault:
        sys.exit(good.fault)
    os.sync()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
