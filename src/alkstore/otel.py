"""Tracing with OpenTelemetry. It needs the `otel` extra."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from alkstore import App
from alkstore._extras import needing
from alkstore_app.app import registry_of
from alkstore_app.execution.log import summary
from alkstore_app.execution.tracing import AttemptSpan, Sending
from alkstore_app.runtime.loggers import log
from alkstore_domain.errors import InvalidArgument, error_text, error_type
from alkstore_domain.jobs.history import Reason
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.jobs.meta import read_meta
from alkstore_domain.jobs.options import NewJob, with_optional_meta
from alkstore_domain.jobs.transitions import Transition
from alkstore_domain.monitoring.records import attempt_outcome
from alkstore_domain.worker.outcomes import Snooze

with needing("otel", "tracing"):
    from opentelemetry import context, propagate, trace
    from opentelemetry.trace import Span, SpanKind, TracerProvider

__all__ = ["instrument"]


def instrument(app: App, *, tracer_provider: TracerProvider | None = None) -> None:
    """Trace the enqueues, attempts and steps of this app's tasks. A second call changes nothing.

    The default provider is the global one, which may be set later.
    """
    if not isinstance(app, App):
        raise InvalidArgument(f"instrument takes an alkstore.App, not {type(app).__name__}")
    if not isinstance(tracer_provider, TracerProvider | None):
        raise InvalidArgument(f"tracer_provider must be a TracerProvider, not {type(tracer_provider).__name__}")
    if (registry := registry_of(app)).tracer is None:
        registry.tracer = _Tracer(trace.get_tracer("alkstore", tracer_provider=tracer_provider))


class _Tracer:
    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer

    @contextmanager
    def send(self, template: NewJob, count: int) -> Iterator[Sending]:
        attributes = _messaging_attributes("send", template.queue, template.task)
        if count != 1:
            attributes["messaging.batch.message_count"] = count
        with self._child_span(f"send {template.queue}", SpanKind.PRODUCER, attributes) as span:
            with _logging_errors():
                carrier: dict[str, str] = {}
                propagate.inject(carrier)
                template = with_optional_meta(template, carrier)
            yield (sending := Sending(template, []))
            if count == 1:
                span.set_attribute("messaging.message.id", str(sending.ids[0]))

    def process(self, job: JobRow) -> AttemptSpan:
        carried = context.Context()
        with _logging_errors():
            carrier = {key: value for key, value in read_meta(job.meta).items() if isinstance(value, str)}
            carried = propagate.extract(carrier, carried)
        sent = trace.get_current_span(carried).get_span_context()
        span: Span = trace.INVALID_SPAN
        with _logging_errors():
            attributes = _messaging_attributes("process", job.queue, job.task_name)
            span = self._tracer.start_span(
                f"process {job.queue}",
                carried if job.follows_its_enqueue else trace.set_span_in_context(trace.INVALID_SPAN, carried),
                SpanKind.CONSUMER,
                attributes | {"messaging.message.id": str(job.id), "alkstore.attempt": job.attempts},
                [trace.Link(sent)] if sent.is_valid else [],
            )
        return _AttemptSpan(span, carried)

    def step(self, name: str) -> AbstractContextManager[Span]:
        return self._child_span(f"step {name}", SpanKind.INTERNAL, {"alkstore.step": name})

    @contextmanager
    def _child_span(self, name: str, kind: SpanKind, attributes: dict[str, str | int]) -> Iterator[Span]:
        span: Span = trace.INVALID_SPAN
        with _logging_errors():
            span = self._tracer.start_span(name, kind=kind, attributes=attributes)
        failure = None
        try:
            with trace.use_span(span, record_exception=False, set_status_on_exception=False):
                yield span
        except Exception as error:
            failure = None if isinstance(error, Snooze) else error
            raise
        finally:
            _end(span, failure)


class _AttemptSpan:
    def __init__(self, span: Span, carried: context.Context) -> None:
        self._span = span
        self._context = trace.set_span_in_context(span, carried)  # `carried` has the baggage

    def make_current(self) -> None:
        context.attach(self._context)

    def end(self, transition: Transition, failure: BaseException | None) -> None:
        given_back = "waiting" if transition.reason is Reason.WAITING else "released"
        self._span.set_attribute("alkstore.outcome", attempt_outcome(transition) or given_back)
        _end(self._span, failure)


def _messaging_attributes(operation: str, queue: str, task: str | None) -> dict[str, str | int]:
    return {
        # The conventions have renamed the first of these to the second, and a backend may know either.
        "messaging.system": "alkstore",
        "messaging.system.name": "alkstore",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": queue,
        **({} if task is None else {"alkstore.task": task}),
    }


def _end(span: Span, failure: BaseException | None) -> None:
    if failure is not None and span.is_recording():
        span.set_attribute("error.type", (error_type(failure) or "").removeprefix("builtins."))
        span.set_status(trace.StatusCode.ERROR, summary(failure))
        with suppress(BaseException):  # this calls the exception's own methods, which can raise anything
            # The text is ours, because an exporter cannot encode a lone surrogate.
            message = error_text(str(failure))
            span.record_exception(failure, {"exception.message": message, "exception.stacktrace": error_text(failure)})
    with _logging_errors():
        span.end()


@contextmanager
def _logging_errors() -> Iterator[None]:
    """For calls that reach the user's propagators, samplers and span processors."""
    try:
        yield
    except Exception:
        log.warning("tracing has failed; the work goes on", exc_info=True)
