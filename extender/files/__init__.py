"""Reads JSON and YAML files as people have them, with errors that give the place and the fix."""
