"""Batches of settles. Round trips are what costs here, so a batch is one statement."""

from collections.abc import Sequence

from alkstore_adapters.common.jobs import SqlSettlement
from alkstore_adapters.common.port import to_json
from alkstore_domain.jobs import Hold
from alkstore_domain.ports.jobs import Written
from alkstore_domain.ports.running import Op
from alkstore_domain.transitions import Delete, Extend, Outcome


class PostgresSettlement(SqlSettlement):
    def settle_unlocked(self, outcomes: Sequence[Outcome]) -> Op[Written]:
        return self._write("settle_unlocked", {outcome.job.hold: _command(outcome) for outcome in outcomes})

    def extend_unlocked(self, extensions: Sequence[Extend]) -> Op[Written]:
        return self._write("extend_unlocked", {extension.job.hold: extension.lease for extension in extensions})

    def _write(self, statement: str, commands: dict[Hold, object]) -> Op[Written]:
        if not commands:
            return Written(set(), set())
        ids = to_json([job_id for job_id, _ in commands])
        batch = to_json({f"{job_id}/{token}": command for (job_id, token), command in commands.items()})
        done = set((yield self._sql[statement](ids=ids, batch=batch)))
        if len(done) == len(commands):
            return Written(done, set())
        still_held = set((yield self._sql["held_in_batch"](ids=ids, batch=batch)))
        return Written(done, still_held - done)


def _command(outcome: Outcome) -> tuple[object, ...]:
    if isinstance(outcome, Delete):
        return ()
    return outcome.phase, outcome.attempts, outcome.delay, outcome.error, outcome.result, outcome.keep_for
