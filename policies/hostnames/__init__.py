"""The names that controllers give to pods, and the limits that those names can pass."""
