"""Says what an event was, from its close-ups. `labels` and `labeller` load without the `identify` extra."""
