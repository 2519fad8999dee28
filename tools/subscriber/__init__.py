"""Listening to a fleet without missing an alert, for `tail`, the console and the relay."""
