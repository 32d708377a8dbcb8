"""What the pages say when something is wrong, and what they say after an action."""

import pytest

from alkstore._views import age, error_summary, printable
from alkstore.dashboard import create_app
from alkstore_app.admin import Admin
from alkstore_domain.errors import error_text, error_type
from alkstore_domain.monitoring.consumers import ConsumerFailure, ConsumerProblems
from alkstore_domain.monitoring.records import minute_of
from alkstore_domain.monitoring.task_stats import TaskTally
from alkstore_domain.units import MINUTE, SECOND
from tests.support.jobs import seconds


def obstacles(page):
    return [each["data-obstacle"] for each in page.having() if "data-obstacle" in each]


def after(visitor, page, action):
    return visitor.get(visitor.submit(page, action).headers["location"])


def test_a_job_says_why_it_is_not_running(visitor, queue):
    keyed = {"concurrency_key": "tenant", "concurrency_limit": 1}
    running = queue.enqueue("first", **keyed)
    queue.claim()
    waiting = queue.enqueue("second", delay=9000, **keyed)
    queue.pause()

    page = visitor.get("/job", id=waiting)

    assert obstacles(page) == ["delayed", "paused", "key_full", "no_worker"]
    assert "due in 2 h 30 min 05:34:05 UTC" in " ".join(page.text.split())
    assert page.having(href=f"/job?id={running}")
    assert obstacles(after(visitor, page, "/job/run-now")) == ["paused", "key_full", "no_worker"]


def test_a_debounced_job_names_the_running_job_of_its_key(visitor, queue):
    running = queue.enqueue(1, debounce_key="page-7")
    queue.claim()
    page = visitor.get("/job", id=queue.enqueue(2, debounce_key="page-7"))
    assert obstacles(page) == ["behind", "no_worker"]
    assert "key page-7 run one at a time" in page.text
    assert page.having(href=f"/job?id={running}")


def test_a_queue_lists_its_largest_fair_backlogs(visitor, queue):
    queue.enqueue(0, fair_key="a small one")
    queue.enqueue_many(range(1200), fair_key="<b>large</b>")
    assert visitor.get("/queue", name="emails").rows[:2] == [["<b>large</b>", "1,200"], ["a small one", "1"]]


def test_a_key_that_quotes_a_masked_value_is_in_no_summary(visit, visitor, store, queue):
    queue.enqueue({"card": "card-4242"}, order_key="card-4242")
    queue.claim().fail("broken")
    queue.enqueue({"card": "card-4242"}, fair_key="card-4242")
    masking = visit(create_app(store, mask=lambda name: name == "card"))
    for url in ("/queue?name=emails", "/metrics"):
        assert "card-4242" in visitor.get(url).source
        assert "card-4242" not in masking.get(url).source
    assert 'alkstore_halted_keys{queue="emails"} 1' in masking.get("/metrics").source


def test_an_order_key_names_the_job_ahead_and_says_when_that_halts_it(visitor, queue):
    first, second = (queue.enqueue(number, order_key="account-9") for number in range(2))
    assert obstacles(visitor.get("/job", id=first)) == ["no_worker"]
    assert obstacles(visitor.get("/job", id=second)) == ["behind", "no_worker"]

    queue.claim().fail("broken")

    page = visitor.get("/job", id=second)
    assert obstacles(page) == ["halted", "no_worker"]
    assert page.having(href=f"/job?id={first}")
    assert "1 halted" in visitor.get("/").rows[0][0]
    assert "account-9" in visitor.get("/queue", name="emails").text

    visitor.submit(visitor.get("/job", id=first), "/job/delete")
    assert obstacles(visitor.get("/job", id=second)) == ["no_worker"]
    assert visitor.post(f"/job/delete?id={second}").status == 409


def test_a_done_job_leads_with_success_and_keeps_its_failures_in_the_timeline(visitor, queue):
    job_id = queue.enqueue(1)
    queue.claim(worker_id="web-1").retry(KeyError("first"), delay=0)
    queue.claim().ack()

    page = visitor.get("/job", id=job_id)

    order = ["Succeeded on attempt 2", "Enqueued", "Attempt 1 failed", "web-1", "KeyError: 'first'", "2 succeeded"]
    assert sorted(order, key=page.text.index) == order
    assert not page.having(id="error")
    assert "KeyError" not in visitor.get("/jobs").text


def test_a_refused_requeue_links_to_the_job_in_the_way(visitor, queue):
    dead = queue.enqueue(1, unique_key="k")
    queue.claim().fail("broken")
    live = queue.enqueue(2, unique_key="k")

    refusal = visitor.post(f"/job/requeue?id={dead}")

    assert refusal.status == 409
    assert f"job {live} has its unique key" in refusal.text
    assert refusal.having(href=f"/job?id={live}")
    assert "Requeued 0 jobs. Still dead: 1." in after(visitor, visitor.get("/dead"), "/jobs/requeue").text


def test_cancelling_a_running_job_warns_that_it_may_go_on(visitor, queue):
    job_id = queue.enqueue(1)
    queue.claim()

    assert "may go on to its end" in after(visitor, visitor.get("/job", id=job_id), "/job/cancel").text


def test_a_misspelt_queue_and_an_unserved_one_say_so(visitor, queue):
    queue.enqueue(1)

    misspelt = visitor.get("/queue", name="emials")

    assert "There is no such queue" in misspelt.text
    assert "Did you mean emails?" in misspelt.text
    assert not misspelt.urls("/queue/pause")
    assert "No live worker serves this queue" in visitor.get("/queue", name="emails").text


def test_an_overdue_schedule_is_flagged_and_can_be_run_paused_and_resumed(visitor, store, queue, clock):
    store.schedule("nightly", "30 5 * * *", "emails", tz="Europe/Berlin")
    assert visitor.get("/schedules").rows[0][3] == "in 86 min 05:30:00 CET"
    clock.advance(seconds(7200))
    page = visitor.get("/schedules")
    assert page.rows[0][3].startswith("overdue It was due 34 min ago 05:30:00 CET. No worker is live")

    assert f"Open job {queue.enqueue(0) + 1}" in after(visitor, page, "/schedule/run").text
    page = after(visitor, page, "/schedule/pause")
    assert page.rows[0][3] == "paused"
    assert after(visitor, page, "/schedule/resume").rows[0][3] == "in 23 h 26 min 2040-01-03 05:30 CET"
    assert visitor.post("/schedule/run?name=other").status == 404


def test_a_failing_consumer_shows_its_event_error_next_try_and_worker(visit, store):
    store.stream("orders").publish({"order": 7, "card": "4242-9871"})
    admin = Admin(store)
    error, now = "ValueError: 4242-9871 is bad", admin.now()
    failure = ConsumerFailure(1, "builtins.ValueError", error, error, "web-1", now, now + 8 * SECOND)
    admin._run(admin._ports.offsets.record_problems("orders", "ledger", ConsumerProblems(failure, lost=3)))

    visitor = visit(create_app(store, mask=lambda name: name == "card"))
    home, [row] = visitor.get("/"), visitor.get("/streams").rows

    assert "Consumer ledger of stream orders is failing at event 1" in home.text
    assert "9871" not in home.source
    assert 'Its payload: {"order": 7, "card": "••••••"}' in row[6]
    assert "raise alkstore.Fail there to skip the event" in row[6]

    assert row[3:6] == ["ledger", "0", "1"]
    for part in ("failing", "3 lost to a trim", "Event 1", "web-1", "Next try in 8 s", '"order": 7', "•••••• is bad"):
        assert part in row[6]
    assert "9871" not in row[6]


def test_tasks_show_rates_failures_and_percentiles_over_time(visitor, store):
    admin = Admin(store)
    for minutes_ago, outcome, run_s in ((0, "done", 2), (1, "dead", 2), (120, "done", 60)):
        tally = TaskTally()
        for _ in range(30):
            tally.add(outcome, SECOND // 10, run_s)
        minute = minute_of(admin.now()) - minutes_ago * MINUTE
        admin._run(admin._ports.workers.add_task_counts(minute, {"charge": tally.counts()}))

    assert visitor.get("/tasks").rows[0][:8] == [
        "charge",
        "1.0",
        "30",
        "0",
        "30",
        "50.0%",
        "101 ms / 101 ms",
        "1.9 s / 1.9 s",
    ]
    assert visitor.get("/tasks", period="6h").rows[0][2] == "60"
    assert visitor.get("/task", name="charge").having(**{"class": "p95"})[1]["d"] == "M58.5,0.0h0L59.5,0.0"
    assert len(visitor.get("/task", name="charge", period="24h").having(width="0.8")) == 3
    assert "No worker has run a task with this name" in visitor.get("/task", name="chrage").text
    assert visitor.get("/tasks", period="1y").status == 400


@pytest.mark.parametrize(
    "message",
    ["x" * 34_000, "(Error) no such table\n[SQL: SELECT 1]\n(Background: see the docs)"],
    ids=["long", "lines"],
)
def test_an_error_is_summed_up_by_its_type_and_the_start_of_its_message(message):
    with pytest.raises(OSError, match=r"x|table") as raised:
        raise OSError(message) from KeyError("the cause")

    summary = error_summary(error_text(raised.value), error_type(raised.value))

    assert summary.startswith(f"OSError: {message[:20]}")
    assert len(summary) <= 201
    assert error_summary(error_text(raised.value), None) == summary


def test_ordinary_text_is_shown_as_written():
    text = "👩\u200d💻 می\u200cخواهم 10\u00a0km \u200f"  # noqa: RUF001

    assert printable(text) == text
    assert printable("\x1b\x9b\u202e\u2066\u2028\ud800") == r"\x1b\x9b\u202e\u2066\u2028\ud800"


def test_an_age_is_exact_to_its_second_unit():
    assert [age(hours * 3600) for hours in (1.5, 1.9999, 2.5, 60, 72)] == [
        "90 min",
        "2 h",
        "2 h 30 min",
        "2 d 12 h",
        "3 d",
    ]
