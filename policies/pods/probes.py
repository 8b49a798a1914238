"""What a pod's exec probes cost the container runtime, outside every request."""

import math
from fractions import Fraction

from policies.resources import Amounts


def probe_overhead(rate: Fraction, cost: Amounts) -> Amounts:
    """The cost of `rate` probes a second, rounded up and without zeros. `cost` is that of one."""
    return tuple((name, math.ceil(rate * amount)) for name, amount in cost if rate and amount)
