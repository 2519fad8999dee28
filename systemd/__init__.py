"""The systemd unit files."""
