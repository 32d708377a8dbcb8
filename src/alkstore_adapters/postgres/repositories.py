"""What Postgres does differently from the common repositories."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from attrs import frozen

from alkstore_adapters.common.execution import NO_TRANSACTION, WHICH_CONNECTION
from alkstore_adapters.common.queries import Params, Queries, Query, Statement
from alkstore_adapters.common.repositories import jobs, limits
from alkstore_adapters.common.repositories.base import Repository, chunks, column, to_json
from alkstore_adapters.common.repositories.keys import SqlFairness, SqlSequences
from alkstore_adapters.common.repositories.locks import SqlLocks, acquire_params
from alkstore_adapters.common.repositories.monitoring import SqlAdminQueries, SqlWorkerRegistry
from alkstore_adapters.common.repositories.schedules import SqlSchedules
from alkstore_adapters.common.repositories.search import SqlJobSearch
from alkstore_adapters.common.repositories.streams import SqlEvents, SqlOffsets
from alkstore_adapters.common.repositories.workflows import SqlWaits, SqlWorkflows
from alkstore_adapters.postgres.arrays import to_array
from alkstore_adapters.postgres.cursor import CursorClaims
from alkstore_adapters.postgres.encoding import Encoding
from alkstore_adapters.postgres.migration_steps import online_script, quote
from alkstore_adapters.postgres.wakeups.notifier import channel, results_lock
from alkstore_domain.jobs.claim import ClaimRequest
from alkstore_domain.jobs.job import ClaimKey, JobRow
from alkstore_domain.jobs.transitions import DeleteJob, ExtendLease, SetState, Transition
from alkstore_domain.locks import LockLease
from alkstore_domain.monitoring.doctor import EngineStatus, OldTransaction, PreparedTransaction
from alkstore_domain.notifications import Notification
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.jobs import BatchResult
from alkstore_domain.ports.runner import ATOMIC, Op, Rows
from alkstore_domain.ports.wakeups import Topic
from alkstore_domain.store.identity import DatabaseIdentity
from alkstore_domain.store.schema_version import SchemaRevision
from alkstore_domain.streams import EventRow

_NUMBERING_BATCH = 5000
# Payloads are compact JSON, which has no line break. So the server splits them with no parsing.
_pack = "\n".join


def make_ports(sql: Queries, schema: str, encoding: Encoding, *, exact_order: bool) -> Ports:
    exact = jobs.SqlJobClaims(sql, claim_one=sql["claim_fast"])
    completions = PostgresJobCompletions(sql, encoding, results_lock(schema))
    claims = exact if exact_order else CursorClaims(sql, exact)
    return Ports(
        now=partial(jobs.read_clock, sql),
        inserts=PostgresJobInserts(sql),
        claims=claims,
        completions=completions,
        ack_and_claim=completions.ack_and_claim if exact_order else partial(jobs.ack_then_claim, completions, claims),
        jobs=jobs.SqlJobs(sql),
        search=SqlJobSearch(sql),
        maintenance=PostgresJobMaintenance(sql, schema),
        concurrency=limits.SqlConcurrencyKeys(sql),
        sequences=PostgresSequences(sql),
        fairness=PostgresFairness(sql),
        controls=limits.SqlQueueControls(sql),
        rate_limits=limits.SqlRateLimits(sql),
        workflows=PostgresWorkflows(sql),
        waits=SqlWaits(sql),
        events=PostgresEvents(sql, _pack),
        offsets=SqlOffsets(sql),
        notifier=PostgresNotifier(sql, schema),
        locks=PostgresLocks(sql),
        schedules=SqlSchedules(sql),
        workers=SqlWorkerRegistry(sql),
        admin=SqlAdminQueries(sql),
        introspection=PostgresIntrospection(sql, schema),
    )


@frozen
class _InSchema(Repository):
    _schema: str


class PostgresJobInserts(jobs.SqlJobInserts):
    def _insert_alike(self, params: Params, payloads: Sequence[str]) -> Op[list[int]]:
        rows = yield self._sql["insert_jobs"](payloads=_pack(payloads), **params)
        return sorted(column(rows))  # ids are drawn in order, but RETURNING promises none


@frozen
class PostgresJobCompletions(jobs.SqlJobCompletions):
    """Round trips are the cost here, so a batch is one statement.

    A NOTIFY would be another. So a statement that deletes jobs also says whether anyone is waiting for a result.
    """

    _encoding: Encoding
    _results_lock: int

    def complete(self, transition: Transition) -> Op[bool]:
        return self._delete(transition.job) if type(transition) is DeleteJob else super().complete(transition)

    def _delete(self, job: JobRow) -> Op[bool]:
        rows = yield self._sql["delete_claimed"](id=job.id, token=job.token, results_lock=self._results_lock)
        if rows and rows[0][0]:
            yield Topic("results", job.queue)
        return bool(rows)

    def complete_skip_locked(self, transitions: Sequence[Transition]) -> Op[BatchResult]:
        usual = self._usual_batch(transitions) if transitions else None
        statement = usual or _batch(self._sql["complete_batch"], transitions, self._command)
        statement.params["results_lock"] = self._results_lock
        return self._write(statement, transitions)

    def extend_skip_locked(self, extensions: Sequence[ExtendLease]) -> Op[BatchResult]:
        return self._write(_batch(self._sql["extend_lease_batch"], extensions, attrgetter("lease")), extensions)

    def ack_and_claim(self, acks: Sequence[Transition], request: ClaimRequest) -> Op[tuple[BatchResult, list[JobRow]]]:
        """One round trip, where a transaction would take four."""
        keys = [ack.job.claim_key for ack in acks]
        by_token = defaultdict(list)
        for job_id, token in keys:
            by_token[token].append(job_id)
        rows = yield self._sql["ack_and_claim"](
            acks=to_json({token: to_array(ids) for token, ids in by_token.items()}),
            acked=len(keys),
            kept=to_json({f"{ack.job.id} {ack.job.token}": ack.result for ack in acks if type(ack) is SetState}),
            results_lock=self._results_lock,
            **jobs.claim_params(request),
        )
        # The acks come back in the row that has no job.
        ((only, is_awaited),) = (json.loads(row[-1]) for row in rows if row[0] is None)
        if is_awaited:
            yield from _results_of_deleted(acks)
        written = yield from self._outcome(set(keys if only is None else map(tuple, only)), acks)
        return written, jobs.fast_claimed([row for row in rows if row[0] is not None], request)

    def _write(self, statement: Statement, commands: Sequence[Transition | ExtendLease]) -> Op[BatchResult]:
        rows = (yield statement) if commands else ()
        if rows and len(rows[0]) > 2 and any(map(itemgetter(2), rows)):
            yield from _results_of_deleted(commands)
        return (yield from self._outcome({row[:2] for row in rows}, commands))

    def _outcome(self, applied: set[ClaimKey], commands: Sequence[Transition | ExtendLease]) -> Op[BatchResult]:
        if len(applied) == len(commands):
            return BatchResult(applied, set())
        return BatchResult(applied, (yield from self.still_held({each.job.claim_key for each in commands} - applied)))

    def _command(self, transition: Transition) -> Params | None:
        if isinstance(transition, DeleteJob):
            return None
        params = self._encoding.encode(jobs.set_state_params(transition))
        return {name: value for name, value in params.items() if value is not None}


def _results_of_deleted(commands: Sequence[Transition | ExtendLease]) -> set[Topic]:
    return {Topic("results", each.job.queue) for each in commands if type(each) is DeleteJob}


def _batch(query: Query, commands: Sequence[Transition | ExtendLease], describe: Callable[[Any], object]) -> Statement:
    """A batch may have one job twice, under a lost claim and a new one. So it is keyed by id, and then by token."""
    batch: dict[int, dict[int, object]] = {}
    for command in commands:
        batch.setdefault(command.job.id, {})[command.job.token] = describe(command)
    return query(ids=to_json(list(batch)), batch=to_json(batch))


class PostgresJobMaintenance(_InSchema, jobs.SqlJobMaintenance):
    def vacuum(self) -> Op[None]:
        """Claims step over dead index entries. Autovacuum comes once a minute at best, too late for a busy queue."""
        yield NO_TRANSACTION
        if (yield self._sql["needs_vacuum"](schema=self._schema)):
            yield self._sql["vacuum"]()


class PostgresSequences(SqlSequences):
    def lock_debounce_key(self, queue: str, key: str) -> Op[None]:
        yield self._sql["wait_for_key"](queue=queue, key=key)

    def _pause(self) -> Op[None]:
        yield self._sql["pause_briefly"]()


class PostgresFairness(SqlFairness):
    def _lock_keyed(self, counts: Mapping[str, int], params: Params) -> Op[Rows]:
        return list((yield self._sql["lock_ready_by_fair_key"](counts=to_json(counts), **params)))


class PostgresWorkflows(SqlWorkflows):
    def require_primary(self) -> Op[None]:
        yield self._sql["require_primary"]()


class PostgresEvents(SqlEvents):
    """Events that are published in a caller's transaction are staged, and numbered after their commit.

    A sequence would let a reader skip an event that commits late, and a lock held until the caller's commit would
    stall every other publisher. So whoever next reads or publishes numbers them, under a lock that is held briefly.
    """

    def append(self, stream: str, key: str | None, payloads: Sequence[str]) -> Op[list[int]]:
        yield from self._number_committed(stream)
        return (yield from super().append(stream, key, payloads))

    def append_unnumbered(self, stream: str, key: str | None, payloads: Sequence[str]) -> Op[None]:
        parts = list(chunks(payloads))
        if len(parts) > 1:
            yield ATOMIC
        for part in parts:
            yield self._sql["stage_events"](stream=stream, key=key, payloads=_pack(part))

    def read(self, stream: str, after: int, limit: int) -> Op[list[EventRow]]:
        yield from self._number_committed(stream)
        return (yield from super().read(stream, after, limit))

    def head(self, stream: str) -> Op[int]:
        yield from self._number_committed(stream)
        return (yield from super().head(stream))

    def _number_committed(self, stream: str) -> Op[None]:
        ((any_staged,),) = yield self._sql["any_staged"](stream=stream)
        if not any_staged:
            return
        yield ATOMIC
        head = yield from self._reserve(stream, 0)
        count = _NUMBERING_BATCH
        while count == _NUMBERING_BATCH:
            count = yield self._sql["number_staged"](stream=stream, after=head, n=_NUMBERING_BATCH)
            if count:
                head = yield from self._reserve(stream, count)


class PostgresNotifier(_InSchema):
    def send(self, notification: Notification) -> Op[None]:
        name = channel(self._schema, Topic("channel", notification.channel))
        yield self._sql["notify"](channel=name, payload=notification.payload)

    def prune(self) -> Op[None]:
        """The server keeps nothing that it has delivered."""
        yield from ()


class PostgresLocks(SqlLocks):
    def acquire(self, lease: LockLease) -> Op[int | None]:
        yield ATOMIC
        if not (yield self._sql["acquire_lock"](**acquire_params(lease))):
            return None
        # The fence is drawn after the row is locked. One drawn earlier could be lower than the last holder's.
        ((fence,),) = yield self._sql["next_fence"](name=lease.name)
        return int(fence)


_identities: WeakKeyDictionary[Any, DatabaseIdentity] = WeakKeyDictionary()


def read_identity(rows: Rows) -> DatabaseIdentity:
    """`rows` answer the statement `database_identity`."""
    ((database, port, started),) = rows
    return DatabaseIdentity(f"postgres:{database}", None if started is None else f"port {port}, up since {started}")


class PostgresIntrospection(_InSchema):
    def status(self) -> Op[EngineStatus]:
        (revision,) = yield self._sql["schema_revision"]()
        oldest = yield self._sql["oldest_transaction"]()
        prepared = yield self._sql["oldest_prepared_transaction"]()
        ((sees_all, role),) = yield self._sql["sees_all_sessions"]()
        return EngineStatus(
            SchemaRevision(*revision),
            len(self._sql.dialect.migrations),
            has_vacuum=True,
            oldest_transaction=OldTransaction(*oldest[0]) if oldest else None,
            oldest_prepared=PreparedTransaction(*prepared[0]) if prepared else None,
            role_without_stats=None if sees_all else role,
        )

    def identity(self) -> Op[DatabaseIdentity]:
        connection = yield WHICH_CONNECTION
        if connection is None or (answer := _identities.get(connection)) is None:
            answer = read_identity((yield self._sql["database_identity"]()))
            if connection is not None:
                _identities[connection] = answer
        return answer

    def known_identity(self, tx: object) -> DatabaseIdentity | None:
        return _identities.get(tx) if isinstance(tx, psycopg.BaseConnection) else None

    def migration_scripts(self, *, online: bool = False) -> list[str]:
        if online:
            return [online_script(migration, self._schema) for migration in self._sql.dialect.migrations]
        first, *later = self._sql.migrations()
        return [f"CREATE SCHEMA IF NOT EXISTS {quote(self._schema)};\n\n{first}", *later]
