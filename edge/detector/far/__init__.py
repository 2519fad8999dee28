"""The `far` profile: surprise at the scale of a few pixels, on a picture that is held still."""
