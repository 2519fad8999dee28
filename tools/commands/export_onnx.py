"""`farwatch export-onnx`: a profile's filter banks as an ONNX model."""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from farwatch.edge import Detector
from farwatch.edge.detector.onnx.banks import bank_for
from farwatch.edge.errors import InputError
from farwatch.edge.frame import Frame
from farwatch.kernels.planes import level_shape
from farwatch.tools import options
from farwatch.tools.terminal import print_table


def main(
    size: Annotated[str, typer.Option(metavar="WxH", help="The frame size that the graph is built for.")],
    out: Annotated[Path, typer.Option(help="The file to write.")],
    profile: options.Profile = None,
    config: Annotated[
        Path | None, typer.Option("--config", "-c", help="Export the detector as this file sets it up.")
    ] = None,
    grey: Annotated[bool, typer.Option("--grey", help="Leave out the colour inputs and their maps.")] = False,
    bgr: Annotated[bool, typer.Option("--bgr", help="Take colour as packed BGR, in place of U and V.")] = False,
    limited_range: Annotated[bool, typer.Option("--limited-range", help="U and V span 16 to 240.")] = False,
    bt709: Annotated[bool, typer.Option("--bt709", help="U and V follow BT.709, and not BT.601.")] = False,
) -> None:
    """Write the filter banks of a profile as an ONNX model, and list its inputs and outputs.

    The daemon needs no such file: with `detector.backend = "onnx"` it builds the same graph for its camera.
    """
    settings = options.load_settings(config, profile=profile, backend="numba").detector
    width, height = options.parse_size(size)
    detector = Detector.from_settings(width, height, 1, settings)
    options.check_writable([out], [config])
    if grey + bgr + (limited_range or bt709) > 1:
        raise InputError(
            "colour comes in one way: choose --grey, or --bgr, or U and V with --limited-range and --bt709"
        )
    pixels = np.empty((height, width, 3) if bgr else (height, width), np.uint8)
    half = np.empty(level_shape(pixels.shape, 1), np.uint8)
    like = Frame(pixels, 0, None if grey or bgr else (half, half), limited_range, "bt709" if bt709 else "bt601")
    graph = bank_for(detector.start(has_colour=like.has_colour).front).graph(like)
    model = graph.model()
    model.producer_name, model.producer_version = "farwatch", version("farwatch")
    labels = {"profile": settings.profile, "size": f"{width}x{height}", "version": model.producer_version}
    for key, value in labels.items():
        model.metadata_props.add(key=key, value=value)
    out.write_bytes(model.SerializeToString())
    rows = [
        (name, role, tensor.dtype.name, " × ".join(map(str, tensor.shape)))
        for role, tensors in (("input", graph.inputs), ("output", graph.outputs))
        for name, tensor in tensors.items()
    ]
    print_table(f"{out}: {settings.profile} at {width}x{height}", ("Name", "Role", "Type", "Shape"), rows)
