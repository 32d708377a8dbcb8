"""Durable queues, streams, locks and schedules inside the SQLite or Postgres database that you already have."""

import typing as _typing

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
        """Reading the distribution's metadata is slow, so it waits until the version is asked for."""
        if name != "__version__":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib.metadata import version

        return version("alkstore")
