"""The `surprise` and `flicker` profiles."""
