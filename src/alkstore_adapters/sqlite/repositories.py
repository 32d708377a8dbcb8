"""Batches of settles. Statements are cheap here and commits are not, so a batch is a loop in one transaction."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from alkstore_adapters.common.jobs import SqlJobCompletions
from alkstore_domain.jobs.transitions import ExtendLease, Transition
from alkstore_domain.ports.jobs import BatchResult
from alkstore_domain.ports.runner import ATOMIC, Op

Command = TypeVar("Command", Transition, ExtendLease)


class SqliteSettlement(SqlJobCompletions):
    def complete_skip_locked(self, transitions: Sequence[Transition]) -> Op[BatchResult]:
        return _each(self.complete, transitions)

    def extend_skip_locked(self, extensions: Sequence[ExtendLease]) -> Op[BatchResult]:
        return _each(self._keep, extensions)

    def _keep(self, extension: ExtendLease) -> Op[bool]:
        job = extension.job
        return bool((yield self._sql["keep_held"](id=job.id, token=job.token, lease=extension.lease)))


def _each(write: Callable[[Command], Op[bool]], commands: Sequence[Command]) -> Op[BatchResult]:
    written = BatchResult(set(), set())
    if len(commands) > 1:
        yield ATOMIC
    for command in commands:
        if (yield from write(command)):
            written.applied.add(command.job.claim_key)
    return written
