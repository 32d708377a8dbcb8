"""Batches of settles. Round trips are what costs here, so a batch is one statement."""

from collections.abc import Mapping, Sequence

from alkstore_adapters.common.catalog import Catalog
from alkstore_adapters.common.jobs import SqlSettlement
from alkstore_adapters.common.port import to_json
from alkstore_adapters.postgres.encoding import Encoding
from alkstore_domain.jobs import Hold
from alkstore_domain.ports.jobs import Written
from alkstore_domain.ports.running import Op
from alkstore_domain.transitions import Delete, Extend, Move, Outcome

_DELETE = ()


class PostgresSettlement(SqlSettlement):
    def __init__(self, sql: Catalog, encoding: Encoding) -> None:
        super().__init__(sql)
        self._encoding = encoding

    def settle_unlocked(self, outcomes: Sequence[Outcome]) -> Op[Written]:
        commands = {each.job.hold: _DELETE if isinstance(each, Delete) else self._move(each) for each in outcomes}
        return self._write("settle_unlocked", commands)

    def extend_unlocked(self, extensions: Sequence[Extend]) -> Op[Written]:
        return self._write("extend_unlocked", {extension.job.hold: extension.lease for extension in extensions})

    def _write(self, statement: str, commands: Mapping[Hold, object]) -> Op[Written]:
        if not commands:
            return Written(set(), set())
        ids = to_json([job_id for job_id, _ in commands])
        tokens = {token for _, token in commands}
        if len(tokens) == 1 and set(commands.values()) == {_DELETE}:  # the usual batch, which needs no lookups
            done = set((yield self._sql["delete_unlocked"](ids=ids, token=tokens.pop())))
        else:
            batch = to_json({f"{job_id}/{token}": command for (job_id, token), command in commands.items()})
            done = set((yield self._sql[statement](ids=ids, batch=batch)))
        if len(done) == len(commands):
            return Written(done, set())
        return Written(done, (yield from self.still_held(commands.keys() - done)))

    def _move(self, move: Move) -> tuple[object, ...]:
        return move.phase, move.attempts, move.delay, self._encoding.escape(move.error), move.result, move.keep_for
