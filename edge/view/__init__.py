"""Whether the camera can see, and whether it has moved."""
