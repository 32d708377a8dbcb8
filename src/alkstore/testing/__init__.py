"""For testing programs that use alkstore."""

from alkstore.testing._clock import ManualClock

__all__ = ["ManualClock"]
