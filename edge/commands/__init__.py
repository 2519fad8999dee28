"""The commands that a board needs. Each module's `main` is one subcommand."""
