"""What runs beside the broker: it files, labels and joins events. `notify` and `console` are its two halves."""
