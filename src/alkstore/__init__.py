"""Durable queues, streams, locks and schedules inside the SQLite or Postgres database that you already have."""

import importlib as _importlib
import typing as _typing

from alkstore_domain.errors import (
    AlkstoreError,
    Busy,
    ClaimLost,
    Closed,
    CodecError,
    DatabaseError,
    InvalidArgument,
    InvalidName,
    JobFailed,
    JobNotFound,
    LockLost,
    Misuse,
    PayloadTooLarge,
    ReservedName,
    StepFailed,
    Timeout,
)

# Its tables hold `datetime` and `date`. If it were first loaded in a test under freezegun, they would hold the fakes.
from alkstore_domain.values import text_forms as _text_forms  # noqa: F401

# The other names are imported at their first use, so that a program loads only the parts that it needs.
# A new one goes in three places: here for type checkers, in `_LAZY` and in `__all__`.
if _typing.TYPE_CHECKING:
    from alkstore._app import App
    from alkstore._open import aopen, open
    from alkstore_app.api.claim import AsyncClaim, Claim
    from alkstore_app.api.found_jobs import AsyncFoundJobs, FoundJobs
    from alkstore_app.api.listener import AsyncListener, Listener
    from alkstore_app.api.lock import AsyncLock, Lock
    from alkstore_app.api.outbox import AsyncOutbox, Outbox
    from alkstore_app.api.queue import AsyncQueue, Queue
    from alkstore_app.api.store import AsyncStore, Store
    from alkstore_app.api.stream import AsyncStream, Stream
    from alkstore_app.runtime.transaction import AsyncTransaction, Transaction
    from alkstore_app.simulation import Simulation, Waits, simulate
    from alkstore_app.tasks.current_job import CurrentJob, current_job
    from alkstore_app.tasks.definition import TaskOpts
    from alkstore_app.tasks.task import Task, TaskHandle
    from alkstore_domain.jobs.history import Attempt, Reason
    from alkstore_domain.jobs.job import Job, JobState, QueueStats, Throttle
    from alkstore_domain.jobs.options import EnqueueOpts, KeyOpts, QueueOpts
    from alkstore_domain.jobs.search import FindOpts
    from alkstore_domain.monitoring.task_stats import TaskStats
    from alkstore_domain.notifications import Wake
    from alkstore_domain.schedules import Schedule
    from alkstore_domain.store.settings import OpenOpts
    from alkstore_domain.streams import ConsumerStats, StreamEvent
    from alkstore_domain.values.converter import make_converter
    from alkstore_domain.worker.outcomes import Fail, Retry, Snooze
    from alkstore_domain.workflows.steps import Step

_LAZY = {
    "alkstore._app": ["App"],
    "alkstore._open": ["aopen", "open"],
    "alkstore_app.api.claim": ["AsyncClaim", "Claim"],
    "alkstore_app.api.found_jobs": ["AsyncFoundJobs", "FoundJobs"],
    "alkstore_app.api.listener": ["AsyncListener", "Listener"],
    "alkstore_app.api.lock": ["AsyncLock", "Lock"],
    "alkstore_app.api.outbox": ["AsyncOutbox", "Outbox"],
    "alkstore_app.api.queue": ["AsyncQueue", "Queue"],
    "alkstore_app.api.store": ["AsyncStore", "Store"],
    "alkstore_app.api.stream": ["AsyncStream", "Stream"],
    "alkstore_app.runtime.transaction": ["AsyncTransaction", "Transaction"],
    "alkstore_app.simulation": ["Simulation", "Waits", "simulate"],
    "alkstore_app.tasks.current_job": ["CurrentJob", "current_job"],
    "alkstore_app.tasks.definition": ["TaskOpts"],
    "alkstore_app.tasks.task": ["Task", "TaskHandle"],
    "alkstore_domain.jobs.history": ["Attempt", "Reason"],
    "alkstore_domain.jobs.job": ["Job", "JobState", "QueueStats", "Throttle"],
    "alkstore_domain.jobs.options": ["EnqueueOpts", "KeyOpts", "QueueOpts"],
    "alkstore_domain.jobs.search": ["FindOpts"],
    "alkstore_domain.monitoring.task_stats": ["TaskStats"],
    "alkstore_domain.notifications": ["Wake"],
    "alkstore_domain.schedules": ["Schedule"],
    "alkstore_domain.store.settings": ["OpenOpts"],
    "alkstore_domain.streams": ["ConsumerStats", "StreamEvent"],
    "alkstore_domain.values.converter": ["make_converter"],
    "alkstore_domain.worker.outcomes": ["Fail", "Retry", "Snooze"],
    "alkstore_domain.workflows.steps": ["Step"],
}

__all__ = [
    "AlkstoreError",
    "App",
    "AsyncClaim",
    "AsyncFoundJobs",
    "AsyncListener",
    "AsyncLock",
    "AsyncOutbox",
    "AsyncQueue",
    "AsyncStore",
    "AsyncStream",
    "AsyncTransaction",
    "Attempt",
    "Busy",
    "Claim",
    "ClaimLost",
    "Closed",
    "CodecError",
    "ConsumerStats",
    "CurrentJob",
    "DatabaseError",
    "EnqueueOpts",
    "Fail",
    "FindOpts",
    "FoundJobs",
    "InvalidArgument",
    "InvalidName",
    "Job",
    "JobFailed",
    "JobNotFound",
    "JobState",
    "KeyOpts",
    "Listener",
    "Lock",
    "LockLost",
    "Misuse",
    "OpenOpts",
    "Outbox",
    "PayloadTooLarge",
    "Queue",
    "QueueOpts",
    "QueueStats",
    "Reason",
    "ReservedName",
    "Retry",
    "Schedule",
    "Simulation",
    "Snooze",
    "Step",
    "StepFailed",
    "Store",
    "Stream",
    "StreamEvent",
    "Task",
    "TaskHandle",
    "TaskOpts",
    "TaskStats",
    "Throttle",
    "Timeout",
    "Transaction",
    "Waits",
    "Wake",
    "aopen",
    "current_job",
    "make_converter",
    "open",
    "simulate",
]

# A traceback should show an error under its public name, such as `alkstore.Busy`.
for _exported in map(globals().get, __all__):
    if isinstance(_exported, type) and issubclass(_exported, Exception):
        _exported.__module__ = __name__

if _typing.TYPE_CHECKING:  # a type checker that saw `__getattr__` would accept any misspelt name
    __version__: str
else:

    def __getattr__(name):
        if name == "__version__":
            from importlib.metadata import version

            return version("alkstore")
        for module, names in _LAZY.items():
            if name in names:
                return globals().setdefault(name, getattr(_importlib.import_module(module), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
