"""Each profile's filter banks as an ONNX graph of float convolutions: docs/reference/onnx.md.

Only `detector.backend = "onnx"` and `export-onnx` load more of this package than `backend`.
"""

import os

# Both are read once, when the libraries load. TF32 would round a convolution's inputs to 11 bits.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
