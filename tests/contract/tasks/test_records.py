"""What the job of a task records, and jobs that another version of a task enqueued."""

import threading
import time

import pytest

from alkstore import Fail, InvalidArgument, JobNotFound, Reason, Snooze, current_job
from tests.support.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.contract(version="1.1.0", adr=26)

DAY_S = 86400


class Declined(Exception):
    pass


def test_a_handler_and_a_handle_see_the_task_and_the_meta(app, task, twin, work):
    @task(name="shop.charge")
    def charge(order: int):
        return [current_job().job.task, current_job().job.meta]

    handle = twin(charge.using(meta={"tenant": 7})).enqueue(1)
    work(app)
    assert handle.result(timeout=0) == ["shop.charge", {"tenant": 7}]
    assert (handle.job().task, handle.job().payload) == ("shop.charge", {"task": "shop.charge", "kwargs": {"order": 1}})
    assert twin(handle).history() == []


def test_a_scheduled_job_has_its_task(app, task, work, clock):
    task(name="nightly", schedule="@every 1m")(lambda: None)
    work(app)
    clock.advance(60)
    work(app)
    assert [(job.task, job.state) for job in app.store.queue("default").jobs()] == [("nightly", "done")]


def test_each_way_to_end_has_its_reason_and_history(app, task, twin, work):
    @task(name="end", time_limit_s=PATIENCE_S)
    def end(how: str):
        if how in (errors := {"raise": Declined(), "fail": Fail("no"), "snooze": Snooze(5)}):
            raise errors[how]
        return object() if how == "bad result" else None

    slow = task(name="slow", time_limit_s=0.01)(lambda: time.sleep(0.02))
    queue = app.store.queue("default")
    handles = {how: end.enqueue(how) for how in ("return", "raise", "fail", "snooze", "bad result")}
    handles["slow"] = slow.enqueue()
    handles["bad argument"] = end.handle(queue.enqueue({"task": "end", "kwargs": {"how": 1}}))
    handles["no task"] = end.handle(queue.enqueue([1]))
    handles["unknown"] = end.handle(queue.enqueue({"task": "newer", "kwargs": {}}))
    work(app)

    def record(handle):
        job = handle.job()
        return job.state, job.reason, [(each.reason, each.error_type) for each in twin(handle).history()]

    invalid = ("dead", Reason.FAILED, [("failed", "alkstore.CodecError")])
    assert {how: record(handle) for how, handle in handles.items()} == {
        "return": ("done", None, []),
        "raise": ("pending", Reason.FAILED, [("failed", f"{__name__}.Declined")]),
        "fail": ("dead", Reason.FAILED, [("failed", "alkstore.Fail")]),
        "snooze": ("pending", None, []),
        "slow": ("pending", Reason.TIMED_OUT, [("timed_out", None)]),
        "bad result": invalid,
        "bad argument": invalid,
        "no task": invalid,
        "unknown": ("pending", Reason.UNKNOWN_TASK, []),
    }


def test_a_long_message_leaves_room_for_the_type_and_the_frames(app, task, work):
    @task(max_attempts=1)
    def call_the_bank(filler: str):
        raise Declined(f"begins {filler * 34_000} ends")

    handles = [call_the_bank.enqueue(filler) for filler in ("x", "\n", "😀", "\0", "\ud800")]
    work(app)
    for handle in handles:
        [attempt] = handle.history()
        assert attempt.error == handle.job().last_error
        assert len(attempt.error.encode()) <= 16 * 1024
        assert "in call_the_bank" in attempt.error
        assert "Declined: begins" in attempt.error
        assert attempt.error.endswith("ends")


def test_jobs_that_failed_with_the_text_of_a_lapse_still_run_together(app):
    """A worker starts rescued jobs one at a time."""
    started = []

    @app.task(name="meet")
    def meet():
        started.append(threading.current_thread())
        wait_until(lambda: len(started) == 2, timeout=5)

    handles = [meet.enqueue(), meet.enqueue()]
    for claim in app.store.queue("default").claim_batch(2):
        claim.retry("claim expired", delay=0)
    app.run_worker(burst=True)
    assert [handle.job().state for handle in handles] == ["done", "done"]


def test_a_task_runs_the_jobs_of_its_aliases(app, make_app, task, work):
    old = make_app().task(name="old.send")(lambda to: None).enqueue("ada")
    send = task(name="mail.send", aliases=["older.send", "old.send"])(lambda to: f"sent to {to}")
    other = task(name="other")(lambda: None)
    work(app)
    assert send.handle(old.id).result(timeout=0) == "sent to ada"
    assert (old.job().task, send.enqueue("bo").job().task) == ("old.send", "mail.send")
    with pytest.raises(JobNotFound):
        other.handle(old.id).result(timeout=0)


@pytest.mark.parametrize(("engine", "api"), [("sqlite", "sync")])
def test_an_alias_is_a_name_that_no_other_task_has(task):
    task(name="taken", aliases=["also taken"])(lambda: None)
    for options in (
        {"name": "also taken"},
        {"name": "new", "aliases": ["taken"]},
        {"name": "new", "aliases": ["also taken"]},
        {"name": "new", "aliases": "old"},
        {"name": "new", "aliases": [""]},
    ):
        with pytest.raises(InvalidArgument):
            task(**options)(lambda: None)
    assert task(name="new")(lambda: None).name == "new"


@pytest.mark.parametrize(
    ("version", "named"),
    [(lambda to: None, "'cc'"), (lambda to, cc, subject: None, "'subject'")],
    ids=["unexpected", "missing"],
)
def test_arguments_of_another_version_wait_for_a_worker_that_has_it(app, make_app, task, work, clock, version, named):
    task(name="send")(version)
    newer = make_app()
    handle = newer.task(name="send")(lambda to, cc: cc).enqueue("ada", "bo")
    work(app)
    job = handle.job()
    assert (job.state, job.attempts, job.reason, handle.history()) == ("pending", 0, Reason.UNKNOWN_TASK, [])
    assert named in job.last_error
    clock.advance(30)
    work(newer)
    assert handle.result(timeout=0) == "bo"


def test_arguments_that_no_worker_accepts_go_dead_after_a_day(app, make_app, task, drain, clock):
    task(name="send")(lambda: None)
    handle = make_app().task(name="send")(lambda to: None).enqueue("ada")
    assert drain() == 0
    clock.advance(DAY_S)
    drain()
    assert (handle.job().state, handle.job().reason) == ("dead", Reason.UNKNOWN_TASK)


def test_a_hand_made_payload_that_does_not_fit_goes_dead(app, task, work):
    send = task(name="send")(lambda to: None)
    job_id = app.store.queue("default").enqueue({"task": "send", "kwargs": {"too": "ada"}})
    work(app)
    job = send.handle(job_id).job()
    assert (job.state, job.reason, job.task) == ("dead", Reason.FAILED, "send")
