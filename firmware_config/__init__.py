"""Board presets, example configs and JSON Schemas."""
