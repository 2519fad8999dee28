"""What farwatch needs of Linux: the clock, files, memory, systemd and the board."""
