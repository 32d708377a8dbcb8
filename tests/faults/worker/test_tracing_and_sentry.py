"""What OpenTelemetry and Sentry receive from the processes of `alkstore worker`."""

import json

import pytest

from tests.faults.worker.rig import NEVER_LAPSES, call
from tests.support.waiting import wait_until

MODULE = "tests.faults.worker.observed_handlers"
APP = f"{MODULE}:app"


def received(rig, kind):
    paths = rig.journal.folder.glob(f"{kind}-*.jsonl")
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def test_one_trace_goes_from_a_request_to_its_job_and_steps_in_another_process(rig):
    assert rig.start_unsupervised(module=MODULE).wait() == 0
    assert rig.start("--burst", app=APP).wait() == 0

    spans = {span["context"]["span_id"]: span for span in received(rig, "spans")}

    def ancestry(span):
        return [span] if span["parent_id"] is None else [*ancestry(spans[span["parent_id"]]), span]

    paths = {span["name"]: ancestry(span) for span in spans.values() if span["name"].startswith("step")}
    job = ["send default", "process default"]
    assert {name: [span["name"] for span in path] for name, path in paths.items()} == {
        "step charge": ["request", *job, "step charge"],
        "step label": ["request", *job, *job, "step label"],
    }
    assert len(spans) == 7
    assert len({span["context"]["trace_id"] for span in spans.values()}) == 1
    request, send, process, step = (span["pid"] for span in paths["step charge"])
    assert request == send != process == step


@pytest.mark.parametrize("flags", [("--processes", 2), ("--max-jobs", 4)], ids=["stopped", "recycled"])
def test_sentry_gets_each_failed_attempt_once_with_its_stack_and_no_snooze_or_wait(rig, flags):
    snoozed, waiting, *failing = (
        rig.enqueue(call(task), max_attempts=2, **NEVER_LAPSES)
        for task in ("snoozes", "waits", "fails", "async_fails", "step_fails")
    )
    worker = rig.start(*flags, app=APP)
    assert [rig.settled(job).state for job in failing] == ["dead"] * 3
    wait_until(lambda: rig.job(waiting).waiting_for and rig.job(snoozed).run_at > rig.job(snoozed).created_at)
    assert worker.stop() == 0

    causes = [event["exception"]["values"][0] for event in received(rig, "events")]
    assert sorted((cause["type"], cause["value"]) for cause in causes) == [
        ("ConnectionError", message) for message in ("async", "async", "step", "step", "sync", "sync")
    ]
    assert {cause["stacktrace"]["frames"][-1]["function"] for cause in causes} == {"call_bank"}


def test_the_replacement_of_a_killed_process_reports_its_stuck_job(rig):
    job = rig.enqueue(call("hangs"), max_attempts=1, **NEVER_LAPSES)
    worker = rig.start("--grace", 0, app=APP)
    assert rig.settled(job).reason == "timed_out"
    assert worker.stop() == 0

    (span,), (event,) = received(rig, "spans"), received(rig, "events")
    assert (span["name"], span["status"]["status_code"]) == ("process default", "ERROR")
    assert event["exception"]["values"][0]["type"] == "Timeout"
