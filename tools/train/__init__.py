"""Making the second look from footage: `farwatch train`."""
