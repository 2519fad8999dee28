"""`farwatch check`: will this config work on this board?"""

import itertools
import json
from typing import Annotated

import typer

from farwatch.edge.commands import service
from farwatch.edge.commands.run import ConfigOption
from farwatch.edge.config.device import SYSTEM_CONFIG, load_device
from farwatch.edge.fleet.good_config import upcoming


def main(
    config: ConfigOption = SYSTEM_CONFIG,
    seconds: Annotated[float, typer.Option(min=0.1, max=3600, help="How long to measure the frame rate.")] = 10,
    send_test: Annotated[bool, typer.Option("--send-test", help="Send a marked event along the real path.")] = False,
    config_only: Annotated[bool, typer.Option("--config-only", help="Only read the config.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> int:
    """Check a config, its camera and its broker on this board, and say what to fix. Exit 1 if a check fails."""
    device = load_device(config)
    if config_only:
        return 0
    good = upcoming(service.verified_config(device))
    device, signed, fault = good.device, good.signed, good.fault
    origin = f"device {device.id}, from {config}"
    origin += f", then the card in {device.card}" if device.card else ""
    origin += f", then revision {signed.document.revision}" if signed else ""

    from farwatch.edge.commands import checks  # loads Numba

    findings = []
    for finding in itertools.chain(
        [checks.Finding("config", "ok", origin)],
        [checks.Finding("fleet", "failed", fault)] if fault else [],
        (checks.Finding("service", "failed", fault) for fault in service.faults(device)),
        checks.check_zones(device.config.zones),
        checks.check_board(device),
        checks.check_camera(device, seconds),
        checks.check_broker(good, send_test=send_test),
    ):
        findings.append(finding)
        if not as_json:
            print(f"{finding.result:8}{finding.check:8}{finding.detail}", flush=True)
    if as_json:
        print(json.dumps([finding._asdict() for finding in findings], indent=2))
    return int(any(finding.result == "failed" for finding in findings))
