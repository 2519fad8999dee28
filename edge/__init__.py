"""What runs on the board: source, detector, events, outbox, broker."""
