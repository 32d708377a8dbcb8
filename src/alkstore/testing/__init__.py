"""For testing programs that use alkstore."""

from alkstore.testing._clock import ManualClock
from alkstore.testing._formulas import check_formulas
from alkstore.testing._reset import reset

__all__ = ["ManualClock", "check_formulas", "reset"]
