"""Which parts of the scene are private, and the one way for pixels to leave a frame."""
