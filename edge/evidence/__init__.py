"""Pictures for people, their store, and the one privacy mask."""
