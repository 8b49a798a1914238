"""Zone preemption and gangs, through a real scheduler."""
