"""An app that reports to OpenTelemetry and Sentry as docs/tracing.md advises. Both write to files."""

import json
import os
import time
from pathlib import Path

import sentry_sdk
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from sentry_sdk.transport import Transport

import alkstore
import alkstore.otel

SETUP = json.loads(os.environ["WORKER_SETUP"])


def write(kind, records):
    with Path(SETUP["folder"], f"{kind}-{os.getpid()}.jsonl").open("a") as file:
        file.writelines(f"{json.dumps(record | {'pid': os.getpid()})}\n" for record in records)


class FileExporter(SpanExporter):
    def export(self, spans):
        write("spans", [json.loads(span.to_json()) for span in spans])
        return SpanExportResult.SUCCESS


class FileTransport(Transport):
    """It holds events until it is flushed, so a process that exits without flushing loses them."""

    def __init__(self, options=None):
        super().__init__(options)
        self._events = []

    def capture_envelope(self, envelope):
        if (event := envelope.get_event()) is not None:
            self._events.append(event)

    def flush(self, timeout, callback=None):
        events, self._events = self._events, []
        write("events", events)


sentry_sdk.init(dsn="http://key@127.0.0.1:9/1", transport=FileTransport, auto_enabling_integrations=False)
app = alkstore.App(SETUP["url"], on_failure=lambda job, error: sentry_sdk.capture_exception(error), **SETUP["options"])
alkstore.otel.instrument(app)

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(FileExporter(), schedule_delay_millis=600_000))  # only at exit
trace.set_tracer_provider(provider)


@app.task(name="fulfil")
def fulfil():
    job = alkstore.current_job()
    job.step("charge", int)
    job.spawn("ship", ship, [{}])


@app.task(name="ship")
async def ship():
    await alkstore.current_job().astep("label", int)


def call_bank(message):
    raise ConnectionError(message)


@app.task(name="fails")
def fails():
    call_bank("sync")


@app.task(name="async_fails")
async def async_fails():
    call_bank("async")


@app.task(name="step_fails")
def step_fails():
    alkstore.current_job().step("charge", call_bank, "step")


@app.task(name="snoozes")
def snoozes():
    raise alkstore.Snooze(3600)


@app.task(name="waits")
async def waits():
    await alkstore.current_job().areceive("approval")


@app.task(name="hangs", time_limit_s=0.1)
def hangs():
    time.sleep(120)


if __name__ == "__main__":
    with trace.get_tracer("web").start_as_current_span("request"):
        fulfil.enqueue()
    app.close()
