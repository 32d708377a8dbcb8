"""How a job's keys are stored. Order keys and debounce keys share a column, under prefixes that users cannot write."""

from returns.result import Success

from alkstore_domain.decisions import Decision, invalid
from alkstore_domain.validation import RESERVED_PREFIX

ORDER_PREFIX = f"{RESERVED_PREFIX}order:"
DEBOUNCE_PREFIX = f"{RESERVED_PREFIX}debounce:"
# The key of a recheck that asks whether a job's wait is over.
WAKE_KEY = f"{RESERVED_PREFIX}wake"
# Fair weights are stored in thousandths, so that shares are exact.
UNIT_WEIGHT = 1000


def is_sequence_key(key: str) -> bool:
    return key.startswith((ORDER_PREFIX, DEBOUNCE_PREFIX))


def given_key(prefix: str, sequence_key: str | None) -> str | None:
    """The key as the user gave it, if it is of this kind."""
    return sequence_key.removeprefix(prefix) if sequence_key and sequence_key.startswith(prefix) else None


def fair_weight(label: str, value: object) -> Decision[int]:
    if not isinstance(value, int | float) or isinstance(value, bool) or not 0.001 <= value <= 1000:
        return invalid(f"{label} must be a number from 0.001 to 1000, not {value!r}")
    return Success(round(value * UNIT_WEIGHT))
