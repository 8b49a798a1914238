"""Every decision that numafit makes, as pure functions over small immutable values."""
