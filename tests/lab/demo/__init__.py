"""`make demo`: the same pods, placed by the scheduler alone and then with numafit."""
