"""Which nodes have changed since a reader last looked."""

_KEPT = 20_000


class ChangeLog:
    def __init__(self) -> None:
        self._names: list[str] = []
        self._dropped = 0

    @property
    def end(self) -> int:
        return self._dropped + len(self._names)

    def add(self, name: str) -> None:
        self._names.append(name)
        if len(self._names) > 2 * _KEPT:
            del self._names[:_KEPT]
            self._dropped += _KEPT

    def since(self, position: int) -> list[str] | None:
        """None if that is too long ago to tell."""
        return None if position < self._dropped else self._names[position - self._dropped :]
