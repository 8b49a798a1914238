"""Bounds a search in steps, so that its result never depends on the clock."""

from policies.admission.masks import CutOffError


class Budget:
    __slots__ = ("_steps",)

    def __init__(self, steps: int) -> None:
        self._steps = steps

    def spend(self, steps: int = 1) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise CutOffError
