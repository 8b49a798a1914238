"""The `numafit` command: one module for each subcommand."""
