"""Integer arithmetic on arrays. A name ending in `_qN` holds its real value times 2**N."""
