"""Records a consumer's failures and lost events for operators. While all goes well it writes nothing."""

from attrs import evolve

from alkstore_app.execution.log import summary
from alkstore_app.runtime.loggers import worker_log as log
from alkstore_app.runtime.procedures import Procedure
from alkstore_app.tasks.definition import ConsumerDefinition
from alkstore_domain.errors import DatabaseError, error_text, error_type
from alkstore_domain.monitoring import consumers
from alkstore_domain.monitoring.consumers import ConsumerFailure, ConsumerProblems
from alkstore_domain.ports.engine import Ports
from alkstore_domain.ports.runner import Op
from alkstore_domain.units import Micros
from alkstore_domain.worker.outcomes import HandlerResult, Snooze


class ProblemRecorder:
    """Use it while holding the consumer's lock, which makes it the only writer."""

    def __init__(self, ports: Ports, consumer: ConsumerDefinition, worker_id: str) -> None:
        self._ports = ports
        self._stream, self._name = consumer.stream, consumer.name
        self._worker_id = worker_id
        self._problems: ConsumerProblems | None = None

    def load(self) -> Op[int]:
        """Returns the consumer's offset, which is in the same row."""
        saved, self._problems = (yield from self._ports.offsets.problems(self._stream)).get(self._name, (0, None))
        return saved

    def before_event(self, saved: int, offset: int) -> Procedure[None]:
        before = self._problems
        self._problems = now = consumers.current(before, saved, offset)
        if before is not None and now is not before:
            if lost := now.lost - before.lost:
                log.warning(
                    "consumer %r of %r: %d events were trimmed before it read them", self._name, self._stream, lost
                )
            yield from self._write(self._store(now))

    def will_retry(self, saved: int, offset: int, ended: HandlerResult, delay: Micros) -> Procedure[None]:
        if ended.error is None or isinstance(ended.error, Snooze):  # it was stopped, or has chosen to wait
            return
        yield from self._write(self._store_failure(saved, offset, ended.error, delay))

    def moved_on(self) -> Procedure[None]:
        if self._problems is not None and self._problems.failure is not None:
            yield from self._write(self._store(evolve(self._problems, failure=None)))

    def _store_failure(self, saved: int, offset: int, error: BaseException, delay: Micros) -> Op[None]:
        assert self._problems is not None
        now = yield from self._ports.now()
        texts = error_type(error), summary(error), error_text(error)
        failure = ConsumerFailure(offset, *texts, self._worker_id, failed_at=now, retry_at=now + delay)
        yield from self._store(consumers.after_failure(self._problems, saved, failure))

    def _store(self, problems: ConsumerProblems) -> Op[None]:
        self._problems = problems
        yield from self._ports.offsets.record_problems(self._stream, self._name, problems)

    def _write(self, operation: Op[None]) -> Procedure[None]:
        """The record is only for people to read, so a failure to write it must not cut the consumer's backoff short."""
        try:
            yield operation
        except DatabaseError as error:
            log.warning("consumer %r of %r: cannot record its state: %s", self._name, self._stream, error)
