"""The integer kernels against their float references."""
