"""What the pages show, and what their forms change."""

import os
import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.applications import Starlette
from starlette.routing import Mount

from alkstore.dashboard import create_app
from alkstore_app.admin import Admin
from alkstore_domain.monitoring.records import OutcomeCounts, WorkerRecord, minute_of
from alkstore_domain.units import MINUTE
from tests.support.jobs import one_in_each_state, seconds

HOSTILE = '</pre>"\'><img src=x onerror=alert(1)>{{ 7*7 }} &amp; ../?#%2f\\"} 1\nforged 1\x1b[2J\u202e'
HOSTILE_AS_SHOWN = HOSTILE.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")


def add_worker(store, queue="emails", task="send", host="web-1", running=()):
    admin = Admin(store)
    admin._run(admin._ports.workers.heartbeat(WorkerRecord(host, host, 77, 4, [queue], [task], list(running))))


def record_history(store, minutes_ago, counts):
    admin = Admin(store)
    admin._run(admin._ports.workers.add_counts(minute_of(admin.now()) - minutes_ago * MINUTE, counts))


def samples(page):
    families = text_string_to_metric_families(page.source)
    return {(s.name, *(s.labels[key] for key in sorted(s.labels))): s.value for f in families for s in f.samples}


def test_each_page_of_an_empty_store_says_so(visitor):
    for url, notice in {
        "/": "No queue holds a job yet",
        "/queue?name=emails": "There is no such queue",
        "/jobs": "There are no jobs",
        "/dead": "No job is dead",
        "/tasks": "No worker has run a task",
        "/streams": "Nothing has been published",
        "/schedules": "There are no schedules",
        "/locks": "No locks are held",
        "/workers": "No worker is running",
    }.items():
        page = visitor.get(url)
        assert page.status == 200
        assert notice in page.text


def test_the_overview_counts_jobs_and_lists_a_served_queue_that_is_empty(visitor, store, queue, clock):
    one_in_each_state(queue)
    queue.enqueue_many(range(2), delay=3600)
    add_worker(store, queue="idle")
    clock.advance(seconds(9))

    assert visitor.get("/").rows == [
        ["emails no worker", "1", "2", "0", "1", "1", "1", "9 s", ""],
        ["idle", "0", "0", "0", "0", "0", "0", "", ""],
    ]


def test_the_chart_stacks_the_last_hour(visitor, store):
    record_history(store, 60, {"emails": OutcomeCounts(done=999)})
    record_history(store, 59, {"emails": OutcomeCounts(done=5)})
    record_history(store, 0, {"emails": OutcomeCounts(6, 3, 1), "other": OutcomeCounts(done=999)})

    page = visitor.get("/queue", name="emails")

    bars = [(bar["class"], bar["x"], float(bar["y"]), float(bar["height"])) for bar in page.having(width="0.8")]
    assert bars == [
        ("done", "0.1", 50, 50),
        ("done", "59.1", 40, 60),
        ("retried", "59.1", 10, 30),
        ("dead", "59.1", 0, 10),
    ]
    assert "11 done" in page.text


def test_each_state_lists_its_own_jobs(visitor, queue):
    for state, job_id in one_in_each_state(queue).items():
        [row] = visitor.get("/queue", name="emails", state=state).rows
        assert row[:2] == [str(job_id), f'"{state}"']


def test_after_lists_the_jobs_that_follow_an_id(visitor, queue):
    job_ids = [str(job_id) for job_id in queue.enqueue_many(range(100))]

    page = visitor.get("/queue", name="emails", after=job_ids[9])

    assert [row[0] for row in reversed(page.rows)] == job_ids[10:60]


def test_a_job_shows_its_payload_stamps_error_and_result(visitor, queue):
    job_id = queue.enqueue({"to": "ada"}, unique_key="welcome:ada")
    queue.claim().retry("Traceback:\n  line one\nValueError: no", delay=0)
    assert "Traceback:\n  line one\nValueError: no" in visitor.get("/job", id=job_id).text

    queue.claim().ack({"sent": True})
    text = visitor.get("/job", id=job_id).text
    for expected in ('"to": "ada"', '"sent": true', "welcome:ada"):
        assert expected in text


def test_a_huge_payload_is_cut_short(visitor, queue):
    job_id = queue.enqueue("x" * 1_000_000)

    assert len(visitor.get("/queue", name="emails").source) < 10_000
    page = visitor.get("/job", id=job_id)
    assert len(page.source) < 60_000
    assert "1,000,002 characters in all" in page.text
    assert visitor.get(*page.urls("/job/raw")).source == f'"{"x" * 1_000_000}"'


def test_streams_show_each_consumers_lag(visitor, store):
    orders = store.stream("orders")
    orders.publish_many(range(10))
    orders.save_offset("ledger", 7)
    orders.trim_to(2)
    store.stream("audit").publish("unread")

    assert visitor.get("/streams").rows == [
        ["audit", "1", "1", "", "", "", ""],
        ["orders", "10", "8", "ledger", "7", "3", "no worker"],
    ]


def test_schedules_show_their_next_fires(visitor, store):
    store.schedule("often", "@every 10m", "emails")
    store.schedule("resting", "0 3 * * *", "emails", tz="Europe/Berlin")
    store.pause_schedule("resting")

    assert visitor.get("/schedules").rows == [
        ["often", "@every 10m UTC", "emails", "in 10 min 03:14:05 UTC", "03:24:05 UTC 03:34:05 UTC", "Run now Pause"],
        ["resting", "0 3 * * * Europe/Berlin", "emails", "paused", "Run now Resume"],
    ]


def test_a_lock_expires_and_a_silent_worker_is_lost(visitor, store, queue, clock):
    fence = str(store.try_lock("reindex", 30).fence)
    holder, held = f"{socket.gethostname()}:{os.getpid()}", queue.enqueue(1)
    queue.claim(worker_id="web-1")
    taken = queue.enqueue(2)
    queue.claim(worker_id="web-2")
    add_worker(store, running=[held, taken])
    assert visitor.get("/locks").rows == [["reindex", holder, fence, "in 30 s 03:04:35 UTC", "held"]]
    just_now = "0 s ago 03:04:05 UTC"
    assert visitor.get("/workers").rows == [
        ["web-1:77 version 1.0", "live", just_now, just_now, "emails", "1 task send", f"1 of 4 {held}"]
    ]

    clock.advance(seconds(40))

    assert visitor.get("/locks").rows == [["reindex", holder, fence, "10 s ago 03:04:35 UTC", "expired"]]
    assert visitor.get("/workers").rows[0][1:3] == ["lost", "40 s ago 03:04:05 UTC"]


def test_requeue_revives_a_dead_job_once(visitor, queue):
    job_id = one_in_each_state(queue)["dead"]
    page = visitor.get("/job", id=job_id)

    answer = visitor.submit(page, "/job/requeue")

    assert (answer.status, answer.headers["location"]) == (303, f"/job?id={job_id}")
    assert queue.get_job(job_id).state == "pending"
    again = visitor.submit(page, "/job/requeue")
    assert again.status == 409
    assert "is no longer dead: it is pending" in again.text


def test_cancel_deletes_a_job_unless_it_has_ended(visitor, queue):
    jobs = one_in_each_state(queue)

    for state in ("pending", "processing"):
        assert visitor.submit(visitor.get("/job", id=jobs[state]), "/job/cancel").status == 303
        assert queue.get_job(jobs[state]) is None
    assert visitor.post(f"/job/cancel?id={jobs['done']}").status == 409
    assert queue.get_job(jobs["done"]).state == "done"


@pytest.mark.parametrize("kind", ["hostile name", "outbox"])
def test_pause_and_resume(visitor, store, kind):
    queue = store.outbox("hooks").queue if kind == "outbox" else store.queue(HOSTILE)
    queue.enqueue(1)

    paused = visitor.submit(visitor.get("/queue", name=queue.name), "/queue/pause")
    assert queue.stats().paused
    visitor.submit(visitor.get(paused.headers["location"]), "/queue/resume")
    assert not queue.stats().paused


def test_it_works_mounted_under_a_path(visit, store, queue):
    job_id = one_in_each_state(queue)["dead"]
    visitor = visit(Starlette(routes=[Mount("/admin/jobs", create_app(store))]))

    for path in ("/", "/static/missing.css"):
        for url in set(visitor.get(f"/admin/jobs{path}").urls()) - {"#live"}:
            assert visitor.get(url).status == 200, url
    answer = visitor.submit(visitor.get("/admin/jobs/job", id=job_id), "/job/requeue")
    assert answer.headers["location"] == f"/admin/jobs/job?id={job_id}"
    assert {cookie.path for cookie in visitor.cookies.jar} == {"/admin/jobs/"}


def test_hostile_text_stays_text(visitor, store):
    queue = store.queue(HOSTILE)
    job_id = queue.enqueue({"task": HOSTILE}, unique_key=HOSTILE)
    queue.claim(worker_id=HOSTILE).fail(HOSTILE)
    store.stream(HOSTILE).publish(1)
    store.stream(HOSTILE).save_offset(HOSTILE, 1)
    store.schedule(HOSTILE, "@daily", HOSTILE)
    store.try_lock(HOSTILE, 30)
    add_worker(store, HOSTILE, HOSTILE, HOSTILE)

    pages = [
        visitor.get(url)
        for url in ("/", "/streams", "/schedules", "/locks", "/workers", "/jobs", "/dead", f"/job?id={job_id}")
    ]
    pages.append(visitor.get("/queue", name=HOSTILE, state="dead"))
    assert all(HOSTILE_AS_SHOWN in page.text for page in pages)
    for page in [*pages, visitor.get("/queue", name="emails", state=HOSTILE)]:
        assert "<img src=x" not in page.source
        assert not any("onerror" in attributes for attributes in page.having())
        assert not {"\x1b", "\u202e"} & set(page.source)
    metrics = samples(visitor.get("/metrics"))
    assert metrics["alkstore_jobs", HOSTILE, "dead"] == 1
    assert metrics["alkstore_consumer_lag", HOSTILE, HOSTILE] == 0
    assert all(name.startswith("alkstore_") for name, *_ in metrics)


def test_ids_too_large_for_a_float_stay_exact(visitor, queue, database):
    large = 2**53 + 1
    queue.enqueue({"order": large + 2})
    queue.claim().fail("broken")
    database.execute(f"UPDATE {database.table('jobs')} SET id = {large}")

    listing = visitor.get("/queue", name="emails", state="dead")
    page = visitor.get(*listing.urls("/job?id="))
    visitor.submit(page, "/job/requeue")

    assert listing.rows[0][0] == str(large)
    assert f'"order": {large + 2}' in page.text
    assert queue.get_job(large).state == "pending"


def test_metrics(visitor, store, queue, clock):
    one_in_each_state(queue)
    queue.pause()
    store.stream("orders").publish_many(range(3))
    store.stream("orders").save_offset("ledger", 1)
    add_worker(store)
    clock.advance(seconds(5))

    assert samples(visitor.get("/metrics")) == {
        **{("alkstore_jobs", "emails", state): 1 for state in ("ready", "processing", "done", "dead")},
        ("alkstore_jobs", "emails", "scheduled"): 0,
        ("alkstore_waiting_jobs", "emails"): 0,
        ("alkstore_oldest_ready_age_seconds", "emails"): 5,
        ("alkstore_queue_paused", "emails"): 1,
        ("alkstore_halted_keys", "emails"): 0,
        ("alkstore_stream_head", "orders"): 3,
        ("alkstore_consumer_lag", "ledger", "orders"): 2,
        ("alkstore_consumer_failures", "ledger", "orders"): 0,
        ("alkstore_consumer_lost_events", "ledger", "orders"): 0,
        ("alkstore_workers",): 1,
    }


def test_bad_input_is_explained(visitor):
    for call, url, status, message in [
        (visitor.get, "/job", 400, "must be a whole number"),
        (visitor.get, "/job?id=1.5", 400, "must be a whole number"),
        (visitor.get, f"/job?id={2**63}", 400, "must be from"),
        (visitor.get, "/job?id=404", 404, "There is no job 404"),
        (visitor.get, "/queue", 400, "1 to 255 characters"),
        (visitor.get, "/queue?name=%00", 400, "NUL"),
        (visitor.get, "/queue?name=__alkstore_x", 400, "reserved"),
        (visitor.get, "/queue?name=a&state=asleep", 400, "asleep"),
        (visitor.get, "/queue?name=a&after=x", 400, "must be a whole number"),
        (visitor.get, f"/queue?name=a&after={2**63}", 400, "must be from"),
        (visitor.get, "/nowhere", 404, "Not Found"),
        (visitor.get, "/static/%00", 404, "Not Found"),
        (visitor.get, "/static/..%2f_app.py", 404, "Not Found"),
        (visitor.post, "/job/requeue?id=404", 404, "There is no job 404"),
        (visitor.post, "/job/cancel", 400, "must be a whole number"),
        (visitor.post, "/queue/pause", 400, "1 to 255 characters"),
    ]:
        page = call(url)
        assert page.status == status, url
        assert message in page.text, url
    assert visitor.request("POST", "/queue/pause?name=a", content=b"x" * 10_000).status == 413


def test_schedules_come_in_pages(visitor, store):
    names = [f"report & {number:03}" for number in range(51)]
    for name in names:
        store.schedule(name, "@every 10m", "emails")

    first = visitor.get("/schedules")
    (next_page,) = first.urls("after=")
    second = visitor.get(next_page)

    assert [row[0] for row in first.rows] == names[:50]
    assert [row[0] for row in second.rows] == names[50:]
    assert not second.urls("after=")


def test_a_worker_with_a_problem_is_unhealthy_until_it_is_lost(visitor, store, clock):
    admin = Admin(store)
    record = WorkerRecord("web-1", "web-1", 77, 4, ["emails"], ["send"], [], problem="cannot write <b>outcomes</b>")
    admin._run(admin._ports.workers.heartbeat(record))
    assert visitor.get("/workers").rows[0][1] == "unhealthy cannot write <b>outcomes</b>"
    clock.advance(seconds(40))
    assert visitor.get("/workers").rows[0][1] == "lost"


@pytest.mark.parametrize(
    ("url", "status"),
    [
        *((path, 404) for path in ("/%00", "/queue%00", "/static/%00", "/static/dashboard.css%00")),
        *((f"/{query}=a%00", 400) for query in ("queue?name", "queue?name=a&state", "job?id", "schedules?after")),
    ],
)
def test_a_nul_gets_an_error_page(visitor, url, status):
    assert visitor.get(url).status == status
