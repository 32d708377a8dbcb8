"""How far the command and the dashboard count done jobs, of which a queue may keep millions."""

from alkstore_domain.jobs.job import QueueStats

MOST_DONE_SHOWN = 10_000


def done_limit(exact: bool) -> int | None:
    """Where counting stops. The one job more tells a queue that has the most from a queue that has more."""
    return None if exact else MOST_DONE_SHOWN + 1


def known_done(stats: QueueStats, exact: bool) -> int | None:
    """How many done jobs the queue has, or `None` if counting stopped at the limit."""
    return None if stats.done == done_limit(exact) else stats.done
