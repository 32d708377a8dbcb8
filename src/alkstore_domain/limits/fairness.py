"""Fair keys: within a priority, the keys that have ready jobs take turns, by weighted round robin.

A claimer goes round the keys in sorted order, in laps. The jobs that have no key count as the first key.

Invariants:
- In each lap the lightest key gets one job, and each other key gets more in proportion to its weight.
- A lap visits only keys that had a job when it began, so a flood of new keys cannot keep it from ending.
- The position is the claimer's own. No job stores a turn, so enqueues and retries have nothing to compute or lock.
"""

from collections import deque
from collections.abc import Generator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.keys import UNIT_WEIGHT

NO_KEY = ""
# How many keys one query lists.
LOOKAHEAD = 200

Weighted: TypeAlias = tuple[str, int]


class Turn(NamedTuple):
    """A claimer's position in a lap."""

    # The last key that was listed, and those up to it that are still to be served. `None` is the start of the lap.
    listed: str | None = None
    upcoming: tuple[Weighted, ...] = ()
    # How many jobs the first upcoming key has had in this lap.
    served: int = 0
    lap: int = 0
    # The last job id when the lap began.
    horizon: int | None = None
    # The least weight seen in the last lap, and so far in this one. The first stands in for keys not yet listed.
    lightest: int | None = None
    lightest_now: int | None = None
    is_last_page: bool = False


class ListKeys(NamedTuple):
    """Asks for the next `LOOKAHEAD` keys after `after` that have a ready job whose id is at most `horizon`.

    Answered with those keys, each with that job's weight, and with the horizon, which is the last id if none is given.
    """

    after: str | None
    horizon: int | None


class Take(NamedTuple):
    """Claim one job of a key for each time that it is listed. Answered with the jobs, by key and in claim order."""

    keys: Sequence[str]


def share(weight: int, lightest: int, lap: int) -> int:
    """A key's jobs in this lap. Fractions carry over, so 3 against 2 gives 1, 2, 1, 2."""
    return (lap + 1) * weight // lightest - lap * weight // lightest


def take_turns(turn: Turn, n: int) -> Generator[ListKeys | Take, Any, tuple[list[JobRow], Turn]]:
    """Up to `n` jobs of one priority, in turn order. It gives fewer only if a whole lap finds nothing."""
    claimed: list[JobRow] = []
    claimed_before_lap, every_key = -1, ()
    while len(claimed) < n:
        if turn.upcoming:
            picks, turn = _plan(turn, n - len(claimed), every_key)
            by_key: Mapping[str, Sequence[JobRow]] = yield Take(picks)
            queues = {key: iter(jobs) for key, jobs in by_key.items()}
            claimed += filter(None, (next(queues[key], None) for key in picks if key in queues))
            if turn.served and len(by_key.get(picks[-1], ())) < picks.count(picks[-1]):  # that key has run out
                turn = turn._replace(upcoming=turn.upcoming[1:], served=0)
            every_key = ()
            continue
        if turn.is_last_page:
            turn = Turn(lap=turn.lap + 1, lightest=turn.lightest_now)
        if turn.listed is None:
            if claimed_before_lap == len(claimed):
                break
            claimed_before_lap = len(claimed)
        keys, horizon = yield ListKeys(turn.listed, turn.horizon)
        is_last_page = len(keys) < LOOKAHEAD
        every_key = tuple(keys) if is_last_page and turn.listed is None else ()
        turn = turn._replace(
            listed=keys[-1][0] if keys else turn.listed,
            upcoming=tuple(keys),
            horizon=horizon,
            lightest=None if every_key else turn.lightest,
            lightest_now=_least(turn.lightest_now, *(weight for _, weight in keys)),
            is_last_page=is_last_page,
        )
    return claimed, turn


def _plan(turn: Turn, n: int, every_key: tuple[Weighted, ...]) -> tuple[list[str], Turn]:
    """The keys of the next `n` jobs. Where `every_key` was just listed, further laps need no further query."""
    picks: list[str] = []
    upcoming, served, lap = deque(turn.upcoming), turn.served, turn.lap
    lightest = _least(turn.lightest, turn.lightest_now) or UNIT_WEIGHT
    while len(picks) < n and (upcoming or every_key):
        if not upcoming:
            upcoming, lap = deque(every_key), lap + 1
        key, weight = upcoming[0]
        left = share(weight, lightest, lap) - served
        taken = min(left, n - len(picks))
        picks += [key] * taken
        served += taken
        if taken == left:
            upcoming.popleft()
            served = 0
    return picks, turn._replace(upcoming=tuple(upcoming), served=served, lap=lap)


def _least(*weights: int | None) -> int | None:
    return min(filter(None, weights), default=None)
