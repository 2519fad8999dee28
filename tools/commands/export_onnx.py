"""`farwatch export-onnx`: a profile's filter banks as an ONNX model."""

from pathlib import Path
from typing import Annotated

import typer

from farwatch.edge import Detector
from farwatch.edge.detector.onnx.export import bank_for, build_model
from farwatch.tools import options
from farwatch.tools.terminal import print_table


def main(
    size: Annotated[str, typer.Option(metavar="WxH", help="The frame size that the graph is built for.")],
    out: Annotated[Path, typer.Option(help="The file to write.")],
    profile: options.Profile = None,
    config: Annotated[
        Path | None, typer.Option("--config", "-c", help="Export the detector as this file sets it up.")
    ] = None,
    grey: Annotated[bool, typer.Option("--grey", help="Leave out the colour input and its maps.")] = False,
) -> None:
    """Write the stateless front of a profile as an ONNX model, and list its inputs and outputs.

    The daemon needs no such file: with `detector.backend = "onnx"` it builds the same graph for its camera.
    """
    settings = options.load_settings(config, profile=profile, backend="numba").detector
    width, height = options.parse_size(size)
    detector = Detector.from_settings(width, height, 1, settings)
    options.check_writable([out], [config])
    model = build_model(bank_for(detector.start(has_colour=not grey).front), (height, width), settings.profile)
    out.write_bytes(model.SerializeToString())
    rows = [
        (value.name, role, " × ".join(str(side.dim_value) for side in value.type.tensor_type.shape.dim))
        for role, values in (("input", model.graph.input), ("output", model.graph.output))
        for value in values
    ]
    print_table(f"{out}: {settings.profile} at {width}x{height}", ("Name", "Role", "Shape"), rows)
