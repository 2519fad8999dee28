"""From frames to chip scores."""
