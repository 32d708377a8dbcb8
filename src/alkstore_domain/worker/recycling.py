"""When a worker process has done enough, and makes way for a new one: `--max-jobs` and `--max-memory`."""

import sys
from typing import NamedTuple

MEGABYTE = 2**20


class ProcessLimits(NamedTuple):
    max_jobs: int | None = None
    max_memory_mb: int | None = None


class ProcessUsage(NamedTuple):
    jobs_started: int
    events_handled: int
    peak_memory_bytes: int


def jobs_left(limits: ProcessLimits, usage: ProcessUsage) -> int:
    """How many more jobs the process may start. At 0 it finishes those that it holds, and is replaced.

    Memory counts only once the process has done some work. Otherwise a limit below what the app needs to start would
    replace processes forever, and run nothing.
    """
    has_worked = usage.jobs_started > 0 or usage.events_handled > 0
    if has_worked and limits.max_memory_mb is not None and usage.peak_memory_bytes > limits.max_memory_mb * MEGABYTE:
        return 0
    return sys.maxsize if limits.max_jobs is None else max(0, limits.max_jobs - usage.jobs_started)
