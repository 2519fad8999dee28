"""The desktop commands. Each module's `main` is one subcommand."""
