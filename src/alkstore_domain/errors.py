"""Every error that alkstore raises, and how any error is recorded."""

import traceback
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from alkstore_domain.jobs.job import Job

MAX_ERROR_BYTES = 16 * 1024
_MESSAGE_END_BYTES = 1500


class AlkstoreError(Exception):
    """The parent of every alkstore error."""


class InvalidArgument(AlkstoreError, ValueError):
    """An argument was refused before any SQL ran."""


class InvalidName(InvalidArgument):
    """A name or key is not 1 to 255 storable characters."""


class ReservedName(InvalidArgument):
    """A name starts with the prefix that alkstore keeps for itself."""


class PayloadTooLarge(AlkstoreError):
    """An encoded payload is over its limit."""


class CodecError(AlkstoreError):
    """A payload cannot be encoded, or does not decode to the handle's type."""


class Closed(AlkstoreError):
    """The store is closed. The message says why."""


class Timeout(AlkstoreError, TimeoutError):
    """A wait ran out."""

    step_number: int | None = None  # that of the workflow's wait which raised it


class Misuse(InvalidArgument):
    """A workflow call is wrong in a way that no retry can mend. If the task does not catch it, its job is dead."""


class StepFailed(AlkstoreError):
    """A step used up its attempts, or raised `Fail`. It is raised again on each replay.

    `name` is the step's, `error_type` the dotted class name of its last exception, and `error` that exception's text.
    """

    def __init__(self, name: str, error_type: str | None, error: str, step_number: int | None = None) -> None:
        super().__init__(name, error_type, error, step_number)
        self.name, self.error_type, self.error, self.step_number = name, error_type, error, step_number

    def __str__(self) -> str:
        return f"step {self.name!r} failed: {self.error}"


class JobFailed(AlkstoreError):
    """The awaited job is dead. It is the error's `job`."""

    def __init__(self, job: "Job[Any]") -> None:
        super().__init__(job)
        self.job = job
        self.step_number: int | None = None  # that of the join which raised it

    def __str__(self) -> str:
        return f"job {self.job.id} is dead; requeue it to try again. Last error: {self.job.last_error}"


class JobNotFound(AlkstoreError):
    """The awaited job does not exist, or no longer does."""


class ClaimLost(AlkstoreError):
    """The job was cancelled or rescued, so this attempt cannot complete it."""


class LockLost(AlkstoreError):
    """Someone else took the lock while it was meant to be held."""


class DatabaseError(AlkstoreError):
    """The database failed. The driver's error is the `__cause__`."""


class Busy(DatabaseError):
    """Nothing was written. Try again."""


class SelfDeadlock(Busy):
    """The caller holds the lock that it needs, so waiting cannot help."""


class Disconnected(DatabaseError):
    """The connection, or a commit's wait for its standby, was cut. A commit under way may or may not last."""


class OutOfResources(DatabaseError):
    """The disk is full or failing, or the server is out of memory. No job is at fault."""


class Duplicate(DatabaseError):
    """A unique index refused a row that a concurrent transaction had just added."""


def is_transient(error: BaseException) -> bool:
    """Whether a waiter should wait for this error to pass."""
    return isinstance(error, Busy | Disconnected) and not isinstance(error, SelfDeadlock)


def is_permanent(error: DatabaseError) -> bool:
    """Whether the same write would fail again, however long we waited."""
    return not isinstance(error, Busy | Disconnected | OutOfResources)


def error_text(error: object) -> str:
    """Any error as text that both engines can store. This never raises, because every failure must be recordable."""
    try:
        if isinstance(error, BaseException):
            encoded = _shortened([_escaped(part) for part in traceback.format_exception(error)]).rstrip()
        else:
            encoded = _escaped(str(error))
    except BaseException:  # even SystemExit, if that is what its __str__ or __notes__ raises
        encoded = _escaped(f"<unprintable {type(error).__name__}>")
    # A traceback ends with what went wrong, so that is the end to keep.
    kept = encoded[-MAX_ERROR_BYTES:] if isinstance(error, BaseException) else encoded[:MAX_ERROR_BYTES]
    return kept.decode(errors="ignore")


def error_type(error: object) -> str | None:
    kind = type(error)
    return error_text(f"{kind.__module__}.{kind.__qualname__}") if isinstance(error, BaseException) else None


def _escaped(text: str) -> bytes:
    return str.replace(text, "\0", "\\x00").encode(errors="backslashreplace")


def _shortened(parts: list[bytes]) -> bytes:
    """A long message loses its middle, so that the frames and the exception's type still fit."""
    if sum(map(len, parts)) <= MAX_ERROR_BYTES:
        return b"".join(parts)
    kept = _MESSAGE_END_BYTES
    return b"".join(part if len(part) <= 2 * kept else part[:kept] + b" [...] " + part[-kept:] for part in parts)
