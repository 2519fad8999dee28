"""The relay behind `farwatch notify`: from the broker, through a store and routes, to people."""
