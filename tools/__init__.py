"""What runs on a desktop, and the `farwatch` entry point."""
