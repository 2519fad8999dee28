"""The device's side of a fleet: signed documents, probation, and the report on both."""
