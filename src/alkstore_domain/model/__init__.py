"""A pure model of the store, composed from the functions that production runs.

`step(state, operation, now, draw)` gives the next state and the outcome. States are immutable, so a rollback is
keeping the old one. The model is the oracle that both engines are held to, and what the simulator runs. It is not
an engine: it has no port, no waiting and no concurrency.
"""

from typing import TypeVar

from alkstore_domain.model.state import EMPTY, Operation, State
from alkstore_domain.units import Micros

__all__ = ["EMPTY", "Operation", "State", "step"]

T = TypeVar("T")


def step(state: State, operation: Operation[T], now: Micros, draw: float = 0.0) -> tuple[State, T]:
    """A refused operation raises what the store would."""
    return operation.apply(state, now, draw)
