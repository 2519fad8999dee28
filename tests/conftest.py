from hypothesis import settings

# Seeded, and with no deadline because a kernel's first call compiles it.
settings.register_profile("farwatch", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("farwatch")
