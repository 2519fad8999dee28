"""The detectors in plain float64. Nothing here imports the kernels, so parity compares two programs."""

from farwatch.tools.reference.surprise import Flicker, Surprise

REFERENCES = {"flicker": Flicker, "surprise": Surprise}
