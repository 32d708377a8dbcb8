"""What SQLite does differently from the common repositories."""

import os
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from attrs import frozen

from alkstore_adapters.common.execution import WHICH_CONNECTION
from alkstore_adapters.common.queries import Params, Queries, Statement
from alkstore_adapters.common.repositories import jobs, limits
from alkstore_adapters.common.repositories.base import Repository, delete_if_any, to_json
from alkstore_adapters.common.repositories.keys import SqlFairness, SqlSequences
from alkstore_adapters.common.repositories.locks import SqlLocks, acquire_params
from alkstore_adapters.common.repositories.monitoring import SqlAdminQueries, SqlWorkerRegistry
from alkstore_adapters.common.repositories.schedules import SqlSchedules
from alkstore_adapters.common.repositories.search import SqlJobSearch
from alkstore_adapters.common.repositories.streams import SqlEvents, SqlOffsets
from alkstore_adapters.common.repositories.workflows import SqlWaits, SqlWorkflows
from alkstore_adapters.sqlite.substrate.migration_steps import online_script
from alkstore_domain.jobs.transitions import ExtendLease, Transition
from alkstore_domain.locks import LockLease
from alkstore_domain.monitoring.doctor import EngineStatus
from alkstore_domain.notifications import Notification
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.jobs import BatchResult
from alkstore_domain.ports.runner import ATOMIC, Op, Rows
from alkstore_domain.store.identity import DatabaseIdentity
from alkstore_domain.store.schema_version import SchemaRevision

Command = TypeVar("Command", Transition, ExtendLease)

_KEPT_NOTIFICATIONS = 10_000
# This is real time and not the store's clock, because a row is kept for a slow reader.
_NOTIFICATIONS_KEPT_S = 60


def make_ports(sql: Queries, path: str) -> Ports:
    claims, completions = jobs.SqlJobClaims(sql, claim_one=sql["claim_one_fast"]), SqliteJobCompletions(sql)
    return Ports(
        now=partial(jobs.read_clock, sql),
        inserts=SqliteJobInserts(sql),
        claims=claims,
        completions=completions,
        ack_and_claim=partial(jobs.ack_then_claim, completions, claims),
        jobs=jobs.SqlJobs(sql),
        search=SqlJobSearch(sql),
        maintenance=SqliteJobMaintenance(sql),
        concurrency=limits.SqlConcurrencyKeys(sql),
        sequences=SqlSequences(sql),
        fairness=SqliteFairness(sql),
        controls=limits.SqlQueueControls(sql),
        rate_limits=limits.SqlRateLimits(sql),
        workflows=SqlWorkflows(sql),
        waits=SqlWaits(sql),
        events=SqlEvents(sql, to_json),
        offsets=SqlOffsets(sql),
        notifier=SqliteNotifier(sql),
        locks=SqliteLocks(sql),
        schedules=SqlSchedules(sql),
        workers=SqlWorkerRegistry(sql),
        admin=SqlAdminQueries(sql),
        introspection=SqliteIntrospection(sql, path),
    )


class SqliteJobInserts(jobs.SqlJobInserts):
    def _insert_alike(self, params: Params, payloads: Sequence[str]) -> Op[list[int]]:
        yield ATOMIC
        ((first_id,),) = yield self._sql["next_job_id"]()
        yield self._sql["insert_jobs"](first_id=first_id, payloads=to_json(payloads), **params)
        return list(range(first_id, first_id + len(payloads)))


class SqliteJobCompletions(jobs.SqlJobCompletions):
    """Statements are cheap here and commits are not, so a batch is a loop in one transaction."""

    def complete_skip_locked(self, transitions: Sequence[Transition]) -> Op[BatchResult]:
        if len(transitions) > 1 and (statement := self._usual_batch(transitions)):
            return BatchResult(set((yield statement)), set())
        return (yield from _write_each(self.complete, transitions))

    def extend_skip_locked(self, extensions: Sequence[ExtendLease]) -> Op[BatchResult]:
        return _write_each(self._extend_lease, extensions)

    def _extend_lease(self, extension: ExtendLease) -> Op[bool]:
        job = extension.job
        return bool((yield self._sql["extend_lease"](id=job.id, token=job.token, lease=extension.lease)))


def _write_each(write: Callable[[Command], Op[bool]], commands: Sequence[Command]) -> Op[BatchResult]:
    result = BatchResult(set(), set())
    if len(commands) > 1:
        yield ATOMIC
    for command in commands:
        if (yield from write(command)):
            result.applied.add(command.job.claim_key)
    return result


class SqliteJobMaintenance(jobs.SqlJobMaintenance):
    def vacuum(self) -> Op[None]:
        """A delete frees its space at once, so nothing is left to clear."""
        yield from ()


class SqliteFairness(SqlFairness):
    def _lock_keyed(self, counts: Mapping[str, int], params: Params) -> Op[Rows]:
        rows = []
        for key, count in counts.items():
            rows += yield Statement(self._sql["lock_ready_by_fair_key"], params | {"key": key, "n": count})
        return rows


class SqliteNotifier(Repository):
    """A notification is a short-lived row, which each store's watcher reads once for all of its listeners."""

    def send(self, notification: Notification) -> Op[None]:
        now = int(time.time())
        yield ATOMIC
        ((newest,),) = yield self._sql["notify"](channel=notification.channel, payload=notification.payload, at=now)
        yield self._sql["trim_notifications"](through=newest - _KEPT_NOTIFICATIONS, before=now - _NOTIFICATIONS_KEPT_S)

    def prune(self) -> Op[None]:
        before = int(time.time()) - _NOTIFICATIONS_KEPT_S
        yield from delete_if_any(self._sql["any_old_notifications"], self._sql["prune_notifications"], before=before)


class SqliteLocks(SqlLocks):
    def acquire(self, lease: LockLease) -> Op[int | None]:
        rows = yield self._sql["acquire_lock"](**acquire_params(lease))
        return int(rows[0][0]) if rows else None


class _IdentityQuery(str):
    """The SQL that asked a `sqlite3` connection for its file, with the answer.

    Such a connection takes no weak reference, and its id is reused. But its statement cache keeps this text alive,
    for no longer than the connection lives, so a weak reference to the text serves instead. If the cache drops the
    text early, the connection is asked again.
    """

    answer: DatabaseIdentity


_asked_by_id: WeakValueDictionary[int, _IdentityQuery] = WeakValueDictionary()
_aiosqlite_answers: WeakKeyDictionary[Any, DatabaseIdentity] = WeakKeyDictionary()


@frozen
class SqliteIntrospection(Repository):
    _path: str

    def status(self) -> Op[EngineStatus]:
        (revision,) = yield self._sql["schema_revision"]()
        return EngineStatus(
            SchemaRevision(*revision),
            len(self._sql.dialect.migrations),
            sqlite_version=sqlite3.sqlite_version_info,
            wal_bytes=os.stat(f"{self._path}-wal").st_size,
        )

    def identity(self) -> Op[DatabaseIdentity]:
        connection = yield WHICH_CONNECTION
        if isinstance(connection, sqlite3.Connection):
            return self.known_identity(connection) or self._ask(connection)
        if connection is None:
            return DatabaseIdentity(self._path)
        if (answer := _aiosqlite_answers.get(connection)) is None:
            answer = _aiosqlite_answers[connection] = _main_file((yield self._sql["databases"]()))
        return answer

    def known_identity(self, tx: object) -> DatabaseIdentity | None:
        asked = _asked_by_id.get(id(tx)) if isinstance(tx, sqlite3.Connection) else None
        return None if asked is None else asked.answer

    def _ask(self, connection: sqlite3.Connection) -> DatabaseIdentity:
        query = _IdentityQuery(self._sql["databases"]().bind()[0])
        try:
            with closing(sqlite3.Cursor(connection)) as cursor:
                query.answer = _main_file(cursor.execute(query).fetchall())
        except sqlite3.Error:  # if the connection is unusable, the caller's own operation says so
            return DatabaseIdentity(self._path)
        _asked_by_id[id(connection)] = query
        return query.answer

    def migration_scripts(self, *, online: bool = False) -> list[str]:
        return [online_script(script) if online else script for script in self._sql.migrations()]


def _main_file(databases: Rows) -> DatabaseIdentity:
    (_, _, file), *_ = databases
    return DatabaseIdentity(os.path.realpath(os.fsdecode(file)) if file else ":memory:")
