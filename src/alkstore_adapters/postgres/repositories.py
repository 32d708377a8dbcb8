"""Batches of settles. Round trips are what costs here, so a batch is one statement."""

from collections.abc import Mapping, Sequence

from alkstore_adapters.common.catalog import Catalog
from alkstore_adapters.common.jobs import SqlJobCompletions
from alkstore_adapters.common.port import to_json
from alkstore_adapters.postgres.encoding import Encoding
from alkstore_domain.jobs.job import ClaimKey
from alkstore_domain.jobs.transitions import DeleteJob, ExtendLease, SetState, Transition
from alkstore_domain.ports.jobs import BatchResult
from alkstore_domain.ports.runner import Op

_DELETE = ()


class PostgresSettlement(SqlJobCompletions):
    def __init__(self, sql: Catalog, encoding: Encoding) -> None:
        super().__init__(sql)
        self._encoding = encoding

    def complete_skip_locked(self, transitions: Sequence[Transition]) -> Op[BatchResult]:
        commands = {
            each.job.claim_key: _DELETE if isinstance(each, DeleteJob) else self._move(each) for each in transitions
        }
        return self._write("settle_unlocked", commands)

    def extend_skip_locked(self, extensions: Sequence[ExtendLease]) -> Op[BatchResult]:
        return self._write("extend_unlocked", {extension.job.claim_key: extension.lease for extension in extensions})

    def _write(self, statement: str, commands: Mapping[ClaimKey, object]) -> Op[BatchResult]:
        if not commands:
            return BatchResult(set(), set())
        ids = to_json([job_id for job_id, _ in commands])
        tokens = {token for _, token in commands}
        if len(tokens) == 1 and set(commands.values()) == {_DELETE}:  # the usual batch, which needs no lookups
            done = set((yield self._sql["delete_unlocked"](ids=ids, token=tokens.pop())))
        else:
            batch = to_json({f"{job_id}/{token}": command for (job_id, token), command in commands.items()})
            done = set((yield self._sql[statement](ids=ids, batch=batch)))
        if len(done) == len(commands):
            return BatchResult(done, set())
        return BatchResult(done, (yield from self.still_held(commands.keys() - done)))

    def _move(self, move: SetState) -> tuple[object, ...]:
        return move.phase, move.attempts, move.delay, self._encoding.escape(move.error), move.result, move.keep_for
