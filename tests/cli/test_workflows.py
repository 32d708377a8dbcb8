"""What the command, the doctor and the metrics say about workflows, and what the command does to them."""

from contextlib import closing

import pytest

from alkstore import current_job
from alkstore_app.admin import Admin
from tests.cli.test_doctor import examine
from tests.cli.test_monitoring import metrics
from tests.support.runs import WEEK_S, Shop


@pytest.fixture
def shop(database):
    """On the real clock, as the command is."""
    with closing(Shop(database)) as shop:
        yield shop


@pytest.fixture
def timed_shop(database, clock):
    with closing(Shop(database, clock)) as shop:
        yield shop


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_a_waiting_run_is_shown_counted_and_no_problem(cli, shop, live_store):
    run, sleeper = shop.waiting(), shop.approved(sleep=WEEK_S)

    shown = lines(cli.ok("jobs", "show", run.id))
    assert {"waiting_for signal 'approval'", 'progress {"stage": "charged"}'} <= set(shown)
    assert not any(line.startswith("run_at") for line in shown)
    view = cli.json("jobs", "show", run.id)
    assert (view["waiting_for"], view["progress"], view["parent_id"]) == ("approval", {"stage": "charged"}, None)
    _, first, second = lines(cli.ok("jobs", "list"))
    assert "waiting for signal 'approval' fulfil" in first
    assert f"waiting for sleep 'cool off' until {sleeper.job().run_at:%Y-%m-%d}" in second
    assert lines(cli.ok("stats"))[1] == "orders 0 2 2 0 0 0"
    assert metrics(live_store)["alkstore_waiting_jobs", "orders"] == 2
    assert [level for level, _ in examine(cli, "workers")] == ["ok"]
    assert "is waiting for signal 'approval'" in cli.error(1, "jobs", "run-now", run.id)


def test_steps_are_listed_in_order(cli, shop):
    shop.lost_parcels.add(1)
    dead, waiting = shop.approved(charges=2), shop.waiting()

    steps = cli.json("jobs", "steps", dead.id)
    assert [(step["name"], step["occurrence"], step["kind"]) for step in steps] == [
        ("charge", 0, "step"),
        ("charge", 1, "step"),
        ("approval", 0, "receive"),
        ("ship", 0, "spawn"),
        ("shipped", 0, "join"),
    ]
    assert (steps[2]["result"], steps[4]["result"]) == ("Zoë", ["shipped 0", None])
    assert f"parent_id {dead.id}" in lines(cli.ok("jobs", "show", steps[3]["result"][1]))
    _, charge, approval = lines(cli.ok("jobs", "steps", waiting.id))
    assert charge.startswith("charge step done")
    assert charge.endswith('{"receipt": 0}')
    assert approval.startswith("approval receive waiting")
    assert "has recorded no steps" in cli.ok("jobs", "steps", shop.fulfil.enqueue().id)
    assert "there is no job 999" in cli.error(1, "jobs", "steps", 999)


def test_a_signal_is_sent_once_for_each_key(cli, shop):
    run = shop.waiting()
    assert "is not JSON" in (error := cli.error(2, "jobs", "send", run.id, "approval", "Zoë"))
    assert error.endswith("nothing was sent")
    assert "signal name" in cli.error(2, "jobs", "send", run.id, "")

    assert cli.ok("jobs", "send", run.id, "other\x1b") == f"Sent 'other\\x1b' to job {run.id}.\n"
    for payload in ('"Zoë"', '"a repeat"'):
        assert cli.json("jobs", "send", run.id, "approval", payload, "--key", "k") == {"sent": [run.id]}
    shop.drain()

    assert run.result(timeout=0) == "approved by Zoë"
    assert [signal.name for signal in Admin(shop.app.store).run_record(run.job()).signals] == ["other\x1b"]
    assert "has ended" in cli.error(1, "jobs", "send", run.id, "approval")
    assert "cannot receive" in cli.error(1, "jobs", "send", shop.app.store.queue("plain").enqueue(1), "approval")


def test_a_run_is_retried_whole_or_from_a_step(cli, shop):
    shop.lost_parcels.add(1)
    run = shop.approved()
    shop.lost_parcels.clear()

    assert cli.json("jobs", "retry", run.id) == {"requeued": [run.id]}
    assert "is pending, not dead or done" in cli.error(1, "jobs", "retry", run.id, "--from-step", "ship")
    shop.drain()  # its child is still dead, so it dies again
    assert f"`alkstore jobs steps {run.id}`" in cli.error(2, "jobs", "retry", run.id, "--from-step", "shp")
    assert "forgot 2 steps" in cli.ok("jobs", "retry", run.id, "--from-step", "ship")
    shop.drain()

    assert (run.result(timeout=0), shop.calls) == ("approved by Zoë", [0])
    assert cli.error(1, "jobs", "retry", run.id).endswith("is done, not dead; give --from-step")


def test_a_retry_names_the_job_that_has_its_unique_key(cli, shop):
    keyed = shop.fulfil.using(unique_key="k")
    done, holder = shop.approved(keyed), keyed.enqueue()
    assert f"stays done, because job {holder.id}" in cli.error(1, "jobs", "retry", done.id, "--from-step", "charge")
    assert len(done.steps()) == 4


@pytest.mark.parametrize("keys", [{}, {"fair_key": "tenant"}, {"concurrency_key": "tenant"}])
def test_a_woken_run_has_been_ready_only_since_it_woke(timed_shop, store, clock, keys):
    runs = [timed_shop.waiting(timed_shop.fulfil.using(**keys)) for _ in range(2)]
    clock.advance(WEEK_S)
    for run in runs:
        run.send("approval")
    queue = store.queue("orders")
    assert queue.claim().id == runs[0].id  # the claim wakes both
    clock.advance(3)

    stats = queue.stats()
    assert (stats.ready, stats.waiting, stats.oldest_ready_age_s) == (1, 0, 3)


def test_a_week_of_waiting_is_not_in_a_tasks_percentiles(timed_shop, store, clock):
    run = timed_shop.waiting(parcels=0)
    clock.advance(WEEK_S)
    run.send("approval")

    timed_shop.app.run_worker(burst=True)

    stats = store.task_stats()["fulfil"]
    assert stats.done == 1
    assert stats.wait_p95_s == pytest.approx(0, abs=0.001)  # the clock is manual


def test_the_call_that_killed_a_run_is_listed_as_failed(cli, shop):
    @shop.app.task(name="approve")
    def approve():
        current_job().receive("ok", type=bool)

    shop.lost_parcels.add(1)
    (rejecting := approve.enqueue()).send("ok", "yes")
    joining = shop.approved()

    for run, start, error in [
        (rejecting, "ok receive failed", "the signal's payload has the wrong type"),
        (joining, "shipped join failed", "1 of its children did not succeed"),
    ]:
        last = lines(cli.ok("jobs", "steps", run.id))[-1]
        assert last.startswith(start)
        assert error in last


def test_unread_signals_are_named_and_a_repeated_key_is_not_called_sent(cli, shop):
    run = shop.waiting()
    assert "nread" not in cli.ok("jobs", "steps", run.id) + cli.ok("jobs", "show", run.id)
    for _ in range(2):
        said = cli.ok("jobs", "send", run.id, "aproval", "--key", "k")
    assert said.endswith("unless it already had a signal with the key 'k'.\n")

    assert lines(cli.ok("jobs", "steps", run.id))[-1] == "Unread signals: 'aproval'"
    assert "unread_signals 'aproval'" in lines(cli.ok("jobs", "show", run.id))
    assert cli.json("jobs", "show", run.id)["unread_signals"] == ["aproval"]


def test_the_parts_of_pending_can_be_listed_and_changed(cli, shop):
    waiting, ready, delayed = shop.waiting().id, shop.fulfil.enqueue().id, shop.fulfil.using(delay=60).enqueue().id

    for state, ids in {"ready": [ready], "scheduled": [waiting, delayed], "waiting": [waiting]}.items():
        assert [job["id"] for job in cli.json("jobs", "list", "--state", state)] == ids
    assert cli.json("jobs", "purge", "--state", "ready", "--yes") == {"deleted": 1}
    assert [job["id"] for job in cli.json("jobs", "list", "--state", "pending")] == [waiting, delayed]
