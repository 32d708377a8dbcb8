"""Durable queues inside the SQLite or Postgres database that your application already has."""

from alkstore._opening import aopen, open
from alkstore_app.claims import AsyncClaim, Claim
from alkstore_app.queues import AsyncQueue, Queue
from alkstore_app.stores import AsyncStore, Store
from alkstore_app.transactions import AsyncTransaction, Transaction
from alkstore_domain.converter import make_converter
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
    PayloadTooLarge,
    ReservedName,
    Timeout,
)
from alkstore_domain.jobs import Job, JobState, QueueStats

__all__ = [
    "AlkstoreError",
    "AsyncClaim",
    "AsyncQueue",
    "AsyncStore",
    "AsyncTransaction",
    "Busy",
    "Claim",
    "ClaimLost",
    "Closed",
    "CodecError",
    "DatabaseError",
    "InvalidArgument",
    "InvalidName",
    "Job",
    "JobFailed",
    "JobNotFound",
    "JobState",
    "LockLost",
    "PayloadTooLarge",
    "Queue",
    "QueueStats",
    "ReservedName",
    "Store",
    "Timeout",
    "Transaction",
    "aopen",
    "make_converter",
    "open",
]
