"""What the machine's moves share: the values that they choose from, and how often each is made."""

from alkstore_domain.decisions import unwrap
from alkstore_domain.jobs import options
from alkstore_domain.units import SECOND

# Few values, and equal ones in different places, so that ties, collisions and exact boundaries are common.
QUEUES = ("a", "a", "a", "b")
SECONDS = (1, 2, 5)
QUEUE_OPTIONS = (
    {"visibility_timeout_s": 2, "max_attempts": 2, "backoff_base_s": 1},
    {"visibility_timeout_s": 5, "done_retention_s": 2, "dead_letter_retention_s": 5, "backoff_base_s": 2},
    {"visibility_timeout_s": 1, "max_attempts": 1, "done_retention_s": 60},
    {"visibility_timeout_s": 2, "max_attempts": 4, "retry_delays": [0, 2], "dead_letter_retention_s": 1},
    {},
)
# About one enqueue in three gives each option.
ENQUEUE_OPTIONS = {
    "delay": (-2, 0, *SECONDS),
    "run_at": (-1, 0, 2),  # seconds from now
    "priority": (-1, 1),
    "expires": (0, *SECONDS),
    "max_attempts": (1, 4),
    "unique_key": ("u", "v"),
    "meta": ({}, {"request": "é", "n": 1}),
    "concurrency_key": ("k", "k", "l"),
    "order_key": ("k", "k", "o"),
    "debounce_key": ("k", "d"),
    "fair_key": ("f", "g", "h", "é"),
}
# Each is in every enqueue that has its key, and in no other.
DEPENDENT_OPTIONS = {
    "concurrency_limit": ("concurrency_key", (None, 1, 2, 3)),
    "skip_if_dead": ("order_key", (None, True)),
    "max_delay": ("debounce_key", (None, 1, 5)),
    "fair_weight": ("fair_key", (None, None, 0.5, 2, 3)),
}
# Each run uses one of these. The model parks no job for a concurrency slot, so it sees keys in the ring of fair keys
# that the engines do not. Where a run has both kinds of key, its jobs therefore share one fair key.
MIXES = (
    {"fair_key": None},
    {"concurrency_key": None},
    {"concurrency_key": None, "order_key": None, "debounce_key": None},
    {"fair_key": "f"},
)
TX = ("none", "none", "commit", "rollback")


def weight(times, *, with_workflows=0):
    """Marks a method as a move, and says how often it is made: in a general run, and in a run about workflows."""

    def mark(move):
        move.weights = times, with_workflows
        return move

    return mark


def new_job(queue, queue_options, enqueue_options):
    return unwrap(options.for_enqueue(unwrap(options.for_queue(queue, queue_options)), enqueue_options))


def micros(seconds):
    return None if seconds is None else seconds * SECOND
