"""The errors that users see. Each message names the cause and, where there is one, the fix.

NumafitError          the command stops with the message and exit status 2
├── InputError        a file, flag or request is wrong
│   └── FieldError    one field of an object is wrong
└── ClusterError      the API server, or another service, cannot be used
"""

FieldPath = tuple[str | int, ...]


class NumafitError(Exception):
    pass


class InputError(NumafitError):
    pass


class FieldError(InputError):
    def __init__(self, path: FieldPath, problem: str) -> None:
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        super().__init__(f"{place.lstrip('.')}: {problem}" if path else problem)
        self.path = path
        self.problem = problem


class ClusterError(NumafitError):
    pass
