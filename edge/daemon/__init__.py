"""The running service: its loop, reloads and health."""
