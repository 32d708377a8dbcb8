"""Order keys, debounce keys and fair keys."""

import json
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from operator import itemgetter

from attrs import field, frozen

from alkstore_adapters.common.queries import Params
from alkstore_adapters.common.repositories.base import Repository, to_json
from alkstore_adapters.common.repositories.jobs import lock_ready_params
from alkstore_adapters.common.repositories.limits import ALWAYS_DUE
from alkstore_domain.jobs.claim import ClaimRequest
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.keys import UNIT_WEIGHT
from alkstore_domain.limits.concurrency import Candidate, KeyRecheck, Partition
from alkstore_domain.limits.fairness import LOOKAHEAD, NO_KEY, ListKeys, Turn, Weighted
from alkstore_domain.limits.sequences import Member
from alkstore_domain.ports.runner import Op, Rows
from alkstore_domain.units import Micros

_START = ("", "")
# Enough tries to outlast a claim or a short transaction that has locked the row, but not a long transaction.
_LOCK_TRIES = 20


@frozen
class SqlSequences(Repository):
    # The queue and the key after which the next call of `next_stalled` resumes.
    _cursor: list[str] = field(factory=lambda: list(_START), init=False)

    def first(self, queue: str, key: str) -> Op[JobRow | None]:
        rows = yield self._sql["first_of_sequence"](queue=queue, key=key)
        return JobRow._make(rows[0]) if rows else None

    def blocked_firsts(self, queue: str, keys: Collection[str]) -> Op[dict[int, str]]:
        rows = yield self._sql["firsts_of_sequences"](queue=queue, keys=to_json(list(keys)))
        return {job_id: key for job_id, key in rows if job_id is not None}

    def lock(self, ids: Sequence[int]) -> Op[list[Member]]:
        return list(map(Member._make, (yield self._sql["lock_members"](ids=to_json(ids)))))

    def joined(self, recheck: KeyRecheck) -> Op[None]:
        yield self._sql["recheck_new_member"](
            queue=recheck.queue, key=recheck.key, id=recheck.job_id, due_at=ALWAYS_DUE
        )

    def unblock(self, jobs: Sequence[Member]) -> Op[None]:
        for phase in {job.phase for job in jobs}:
            ids = to_json([job.id for job in jobs if job.phase == phase])
            yield self._sql["set_blocked"](ids=ids, phase=phase, blocked=False)

    def lock_debounce_key(self, queue: str, key: str) -> Op[None]:
        """SQLite has only one writer, so there is nothing to lock. Postgres overrides this."""
        yield from ()

    def lock_last(self, queue: str, key: str) -> Op[JobRow | None]:
        for _ in range(_LOCK_TRIES):
            rows = yield self._sql["lock_last_of_sequence"](queue=queue, key=key)
            if not rows or rows[0][0] is not None:
                return JobRow._make(json.loads(rows[0][0])) if rows else None
            yield from self._pause()
        return None

    def _pause(self) -> Op[None]:
        yield from ()

    def replace_payload(self, job: JobRow) -> Op[None]:
        yield self._sql["replace_payload"](id=job.id, payload=job.payload)

    def next_stalled(self, limit: int) -> Op[list[tuple[str, str]]]:
        queue, key = self._cursor
        rows = yield self._sql["page_of_sequences"](queue=queue, key=key, n=limit)
        self._cursor[:] = rows[-1][:2] if len(rows) == limit else _START
        return [sequence for sequence, jobs in groupby(rows, itemgetter(0, 1)) if next(jobs)[2]]


@frozen
class SqlFairness(Repository):
    """A claimer's position is kept in memory. A store also saves its first, so short-lived claimers rotate too."""

    _turns: dict[str, dict[int, Turn]] = field(factory=dict, init=False)

    def turn(self, queue: str, priority: int) -> Op[Turn]:
        if queue in self._turns:
            return self._turns[queue].get(priority) or Turn()
        return Turn(listed=dict((yield self._sql["read_fair_turn"](queue=queue))).get(priority))

    def save_turn(self, queue: str, priority: int, turn: Turn | None, last_key: str) -> Op[None]:
        if turn is None:
            self._turns.get(queue, {}).pop(priority, None)
            return
        if queue not in self._turns:
            yield self._sql["upsert_fair_turn"](queue=queue, priority=priority, key=last_key)
        self._turns.setdefault(queue, {})[priority] = turn

    def forget_turns(self) -> None:
        self._turns.clear()

    def top_priority(self, queue: str, below: int) -> Op[int | None]:
        (row,) = yield self._sql["top_priority_below"](queue=queue, below=below)
        return max((int(priority) for priority in row if priority is not None), default=None)

    def list_keys(self, queue: str, priority: int, asked: ListKeys) -> Op[tuple[list[Weighted], int]]:
        keys, horizon = [], asked.horizon
        if horizon is None:
            ((horizon, has_unkeyed),) = yield self._sql["start_of_lap"](queue=queue, priority=priority)
            keys = [(NO_KEY, UNIT_WEIGHT)] if has_unkeyed and asked.after is None else []
        after, n = asked.after or NO_KEY, LOOKAHEAD - len(keys)
        rows = yield self._sql["list_fair_keys"](queue=queue, priority=priority, after=after, horizon=horizon, n=n)
        return keys + [(key, weight or UNIT_WEIGHT) for key, weight in rows], horizon

    def lock_ready(
        self,
        request: ClaimRequest,
        priority: int,
        counts: Mapping[str, int],
        now: Micros,
        excluded: Collection[Partition],
    ) -> Op[list[Candidate]]:
        params = lock_ready_params(request, now, excluded) | {"priority": priority}
        rows = (yield self._sql["lock_ready"](**params | {"n": counts[NO_KEY]})) if NO_KEY in counts else []
        if keyed := {key: count for key, count in counts.items() if key != NO_KEY}:
            rows = [*rows, *(yield from self._lock_keyed(keyed, params))]
        return [Candidate(*row) for row in rows]

    @abstractmethod
    def _lock_keyed(self, counts: Mapping[str, int], params: Params) -> Op[Rows]: ...

    def block(self, ids: Sequence[int]) -> Op[None]:
        yield self._sql["set_blocked"](ids=to_json(ids), phase="parked", blocked=True)
