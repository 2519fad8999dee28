"""From events to the broker."""
