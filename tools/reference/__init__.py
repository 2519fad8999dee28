"""The detectors in plain float64. Nothing here imports the kernels, so parity compares two programs."""
