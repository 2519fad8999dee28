"""Nuisances that try the event code. `python -m farwatch.tools.stress` runs them."""
