"""A threshold from a budget of false events, and what that threshold still finds."""
