"""`alkstore.otel`, with OpenTelemetry's own SDK."""

import asyncio
import importlib
import logging
import sys
from contextlib import asynccontextmanager, contextmanager

import pytest
from opentelemetry import baggage, context, propagate, trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

import alkstore
from alkstore import Fail, InvalidArgument, Retry, Snooze, StepFailed
from alkstore.otel import instrument
from tests.support.workflows import outcome, throw

pytestmark = pytest.mark.contract(version="1.1.0", adr=36)

MAX_META_BYTES = 8192


class Traces:
    def __init__(self):
        self._exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span

    def names(self):
        return [span.name for span in self._exporter.get_finished_spans()]

    def named(self, name):
        return [span for span in self._exporter.get_finished_spans() if span.name == name]

    def one(self, name):
        (span,) = self.named(name)
        return span


@pytest.fixture
def traces():
    return Traces()


@pytest.fixture
def traced(make_app, traces):
    def traced(**options):
        instrument(app := make_app(**options), tracer_provider=traces.provider)
        return app

    return traced


@pytest.fixture
def app(traced):
    return traced()


@pytest.fixture
def call(api):
    """Calls a method or its async twin, in the test's own context."""

    def call(method, *args):
        if api == "sync":
            return method(*args)
        return asyncio.run(getattr(method.__self__, f"a{method.__name__}")(*args))

    return call


def ids(span_context):
    return span_context.trace_id, span_context.span_id


def is_child(span, parent):
    return span.parent is not None and ids(span.parent) == ids(parent.context)


def links(span):
    return [ids(link.context) for link in span.links]


def starts_a_linked_trace(span, send):
    is_root = span.parent is None and span.context.trace_id != send.context.trace_id
    return is_root and links(span) == [ids(send.context)]


def current():
    return ids(trace.get_current_span().get_span_context())


def ending(span):
    return span.attributes["alkstore.outcome"], span.status.status_code, span.attributes.get("error.type")


@contextmanager
def with_baggage(**entries):
    carried = None
    for name, value in entries.items():
        carried = baggage.set_baggage(name, value, carried)
    token = context.attach(carried)
    try:
        yield
    finally:
        context.detach(token)


def test_one_trace_goes_from_the_request_to_the_handler(app, task, call, work, traces):
    @task(name="shop.charge", queue="billing")
    def charge():
        with traces.span("query"):
            pass

    with traces.span("request"):
        handle = call(charge.enqueue)
    work(app)

    request, send, process, query = map(traces.one, ("request", "send billing", "process billing", "query"))
    assert [is_child(send, request), is_child(process, send), is_child(query, process)] == [True] * 3
    assert (send.kind, process.kind, links(process)) == (SpanKind.PRODUCER, SpanKind.CONSUMER, [ids(send.context)])
    for span, operation, more in (
        (send, "send", {}),
        (process, "process", {"alkstore.attempt": 1, "alkstore.outcome": "done"}),
    ):
        assert span.status.status_code is StatusCode.UNSET
        assert dict(span.attributes) == more | {
            "messaging.system": "alkstore",
            "messaging.system.name": "alkstore",
            "messaging.operation.name": operation,
            "messaging.operation.type": operation,
            "messaging.destination.name": "billing",
            "messaging.message.id": str(handle.id),
            "alkstore.task": "shop.charge",
        }
    assert list(handle.job().meta) == ["traceparent"]


@pytest.mark.parametrize("options", [{}, {"fair_key": "a"}, {"order_key": "a"}, {"concurrency_key": "a"}], ids=str)
def test_a_batch_has_one_send_span_which_is_the_parent_of_each_job(app, task, call, work, traces, clock, options):
    handles = call(task(name="noop", **options)(lambda: None).enqueue_many, [{}] * 3)
    clock.advance(5)
    work(app)

    send, processes = traces.one("send default"), traces.named("process default")
    assert send.attributes["messaging.batch.message_count"] == 3
    assert "messaging.message.id" not in send.attributes
    assert {span.attributes["messaging.message.id"] for span in processes} == {str(each.id) for each in handles}
    assert [is_child(span, send) for span in processes] == [True] * 3


def test_a_delayed_job_starts_a_trace_even_if_the_worker_is_inside_a_span(app, task, call, traces, clock):
    task(name="noop", delay=60)(lambda: None).enqueue()
    clock.advance(60)
    with traces.span("test"):
        before = current()
        call(app.drain)
        assert current() == before
    assert starts_a_linked_trace(traces.one("process default"), traces.one("send default"))


def test_each_failed_attempt_is_an_error_and_each_later_one_starts_a_trace(app, task, work, traces, clock):
    errors = [ConnectionError("the bank is down"), Retry(1), Fail("no such card"), None]

    @task(max_attempts=5, retry_delays=[1])
    def charge():
        if error := errors.pop(0):
            raise error

    handle = charge.enqueue()
    for _ in range(3):
        work(app)
        clock.advance(1)
    handle.retry()
    work(app)

    send, attempts = traces.one("send default"), traces.named("process default")
    assert [ending(span) for span in attempts] == [
        ("retried", StatusCode.ERROR, "ConnectionError"),
        ("retried", StatusCode.ERROR, f"{Retry.__module__}.Retry"),
        ("dead", StatusCode.ERROR, f"{Fail.__module__}.Fail"),
        ("done", StatusCode.UNSET, None),
    ]
    assert [span.attributes["alkstore.attempt"] for span in attempts] == [1, 2, 3, 1]
    assert is_child(attempts[0], send)
    assert [starts_a_linked_trace(span, send) for span in attempts[1:]] == [True] * 3
    (event,) = attempts[0].events
    assert event.attributes["exception.message"] == "the bank is down"
    assert "in charge" in event.attributes["exception.stacktrace"]


@pytest.mark.parametrize("in_step", [False, True])
def test_a_snooze_is_not_an_error(app, workflow, job, work, traces, clock, in_step):
    snoozes = [Snooze(5)]

    def poll():
        if snoozes:
            raise snoozes.pop()

    @workflow
    async def patient():
        await job.step("poll", poll) if in_step else poll()

    patient.enqueue()
    work(app)
    clock.advance(5)
    work(app)

    first, second = traces.named("process default")
    assert (ending(first), first.events) == (("released", StatusCode.UNSET, None), ())
    assert starts_a_linked_trace(second, traces.one("send default"))
    assert [span.status.status_code for span in traces.named("step poll")] == [StatusCode.UNSET] * 2 * in_step


def test_a_time_limit_and_undecodable_arguments_are_errors(app, work, traces):
    @app.task(name="slow", queue="slow", time_limit_s=0.01, max_attempts=1)
    async def slow(seconds: int):
        await asyncio.sleep(seconds)

    slow.enqueue(60)
    app.store.queue("slow").enqueue({"task": "slow", "kwargs": {"seconds": "many"}})
    work(app)

    endings = {span.attributes["error.type"].rpartition(".")[2]: span for span in traces.named("process slow")}
    assert {name: ending(span)[:2] for name, span in endings.items()} == dict.fromkeys(
        ("Timeout", "CodecError"), ("dead", StatusCode.ERROR)
    )
    assert (endings["CodecError"].parent, links(endings["CodecError"])) == (None, [])


def test_steps_are_child_spans_and_a_replay_or_a_wait_has_none(app, workflow, job, work, traces, clock):
    def query():
        with traces.span("query"):
            pass

    @workflow
    async def fulfil():
        await job.step("charge", query)
        await job.sleep("cool off", 60)
        try:
            await job.step("ship", throw, Fail("no stock"))
        except StepFailed:
            return "refunded"

    handle = fulfil.enqueue()
    work(app)
    clock.advance(60)
    work(app)

    assert outcome(handle) == "refunded"
    assert traces.names() == ["send default", "query", "step charge", "process default", "step ship", "process default"]
    (first, resumed), charge, ship = traces.named("process default"), traces.one("step charge"), traces.one("step ship")
    assert [is_child(charge, first), is_child(traces.one("query"), charge), is_child(ship, resumed)] == [True] * 3
    assert [ending(first), ending(resumed)] == [("waiting", StatusCode.UNSET, None), ("done", StatusCode.UNSET, None)]
    assert (charge.status.status_code, ship.status.status_code) == (StatusCode.UNSET, StatusCode.ERROR)
    assert starts_a_linked_trace(resumed, traces.one("send default"))


def test_steps_that_run_together_are_siblings(app, work, traces):
    @app.task
    async def both():
        job = alkstore.current_job()
        await asyncio.gather(job.astep("a", asyncio.sleep, 0.01), job.astep("b", asyncio.sleep, 0))

    both.enqueue()
    work(app)
    assert [is_child(traces.one(f"step {name}"), traces.one("process default")) for name in "ab"] == [True, True]


def test_spawned_children_are_in_their_parents_trace(app, workflow, task, job, work, traces):
    ship = task(name="ship", queue="parcels")(lambda: "sent")

    @workflow
    async def fulfil():
        return await job.join("shipped", await job.spawn("ship", ship, [{}, {}]))

    handle = fulfil.enqueue()
    work(app)

    assert outcome(handle) == ["sent", "sent"]
    send = traces.one("send parcels")
    assert is_child(send, traces.named("process default")[0])
    assert [is_child(span, send) for span in traces.named("process parcels")] == [True, True]


def test_the_span_is_current_in_the_hooks_and_the_workers_log(traced, handler, api, work, traces):
    seen = {}

    def note(where):
        seen[where] = current()
        return True

    @contextmanager
    def around():
        note("enter")
        try:
            yield
        finally:
            note("exit")

    @asynccontextmanager
    async def async_around():
        with around():
            yield

    def note_log(record):
        return record.exc_info is None or note("log")

    app = traced(around=around if api == "async" else async_around, on_failure=handler(lambda *_: note("on_failure")))
    app.task(name="fails", max_attempts=1)(handler(lambda: note("handler") / 0)).enqueue()
    logging.getLogger("alkstore.worker").addFilter(note_log)
    try:
        work(app)
    finally:
        logging.getLogger("alkstore.worker").removeFilter(note_log)

    process = ids(traces.one("process default").context)
    assert seen == dict.fromkeys(("enter", "handler", "exit", "log", "on_failure"), process)


def test_baggage_reaches_a_handler_in_a_new_trace_and_not_the_next_job(app, task, call, work, clock):
    tenant = task(name="tenant", delay=1)(lambda: baggage.get_baggage("tenant"))
    with with_baggage(tenant="acme"):
        first = call(tenant.enqueue)
    second = call(tenant.enqueue)
    clock.advance(1)
    work(app)
    assert (outcome(first), outcome(second)) == ("acme", None)


@pytest.mark.parametrize(("room", "added"), [(0, []), (100, ["traceparent"]), (400, ["traceparent", "baggage"])])
def test_context_that_does_not_fit_in_meta_is_left_out(app, task, call, work, traces, room, added):
    note = "x" * (MAX_META_BYTES - len('{"note":""}') - room)
    with with_baggage(tenant="a" * 200):
        handle = call(task(name="noop")(lambda: None).using(meta={"note": note}).enqueue)
    work(app)

    job = handle.job()
    assert (job.state, job.meta["note"], sorted(job.meta)) == ("done", note, sorted(["note", *added]))
    assert is_child(traces.one("process default"), traces.one("send default")) == bool(added)


def test_a_traceparent_that_the_caller_gives_is_kept(app, task, work, traces):
    task(name="noop")(lambda: None).using(meta={"traceparent": f"00-{7:032x}-{9:016x}-01"}).enqueue()
    work(app)
    assert ids(traces.one("process default").parent) == (7, 9)


def test_bad_context_in_meta_does_not_fail_the_job(app, task, work, traces):
    noop = task(name="noop")(lambda: None)
    values = ["", "nonsense", f"00-{0:032x}-{0:016x}-01", "é\n,=;%" * 50, 7, None, True]
    handles = [
        noop.using(meta=dict.fromkeys(("traceparent", "tracestate", "baggage"), value)).enqueue() for value in values
    ]
    work(app)

    assert {handle.job().state for handle in handles} == {"done"}
    assert [(span.parent, links(span)) for span in traces.named("process default")] == [(None, [])] * len(values)


@pytest.mark.parametrize(("part", "calls"), [("sampler", 3), ("processor", 3), ("propagator", 2)])
def test_a_broken_part_of_tracing_is_logged_and_fails_nothing(
    app, workflow, job, call, work, traces, caplog, monkeypatch, part, calls
):
    def broken(*_, **__):
        raise RuntimeError(part)

    traces.provider.add_span_processor(processor := SpanProcessor())
    target, methods = {
        "sampler": (traces.provider.sampler, ["should_sample"]),
        "processor": (processor, ["on_end"]),
        "propagator": (propagate.get_global_textmap(), ["inject", "extract"]),
    }[part]
    for method in methods:
        monkeypatch.setattr(target, method, broken)

    @workflow
    async def fulfil():
        return await job.step("charge", lambda: 42)

    handle = call(fulfil.enqueue)
    work(app)
    assert outcome(handle) == 42
    assert [str(record.exc_info[1]) for record in caplog.records if record.exc_info] == [part] * calls


def test_an_exception_that_cannot_be_printed_is_still_an_error(app, task, work, traces):
    class Unprintable(Exception):
        def __str__(self):
            raise SystemExit

    handle = task(name="fails", max_attempts=1)(lambda: throw(Unprintable())).enqueue()
    work(app)
    assert handle.job().error_type.endswith("Unprintable")
    assert ending(traces.one("process default")) == ("dead", StatusCode.ERROR, handle.job().error_type)


def test_a_failed_enqueue_is_an_error_and_still_raises(task, call, traces):
    with pytest.raises(alkstore.AlkstoreError) as raised:
        call(task(name="noop")(lambda: None).using(tx="not a transaction").enqueue)
    send = traces.one("send default")
    assert send.status.status_code is StatusCode.ERROR
    assert send.attributes["error.type"].endswith(raised.type.__name__)


def test_an_app_that_is_not_instrumented_stores_nothing_and_runs_traced_jobs(app, make_app, handler, work, traces):
    plain = make_app()
    with traces.span("request"):
        handles = [each.task(name="noop")(handler(lambda: None)).enqueue() for each in (plain, app)]
    work(plain)
    assert [(each.job().state, list(each.job().meta)) for each in handles] == [("done", []), ("done", ["traceparent"])]
    assert traces.names() == ["send default", "request"]


def test_a_second_call_changes_nothing(app, task, drain, traces):
    instrument(app)
    instrument(app, tracer_provider=traces.provider)
    task(name="noop")(lambda: None).enqueue()
    drain()
    assert traces.names() == ["send default", "process default"]


def test_wrong_arguments_are_refused():
    with pytest.raises(InvalidArgument, match=r"takes an alkstore\.App, not str"):
        instrument("shop.tasks:app")
    with pytest.raises(InvalidArgument, match="must be a TracerProvider, not function"):
        instrument(alkstore.App("app.db"), tracer_provider=trace.get_tracer_provider)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    monkeypatch.delitem(sys.modules, "alkstore.otel")
    with pytest.raises(InvalidArgument, match=r"pip install 'alkstore\[otel\]'"):
        importlib.import_module("alkstore.otel")
