"""New software by way of the broker: the daemon's part, root's part, and the files that pass between them."""
