"""From chip scores to events."""
