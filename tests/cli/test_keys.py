"""What the command, the doctor and the metrics say about halted order keys and fair keys."""

import json

import pytest

from tests.cli.test_doctor import examine
from tests.cli.test_monitoring import metrics


def halt(queue, key):
    job_id = queue.enqueue(0, order_key=key)
    assert queue.claim().fail("broken")
    return job_id


def lines(text):
    return [line.split() for line in text.splitlines()]


def test_a_halted_key_is_named_until_its_job_is_requeued(cli, live_store):
    queue = live_store.queue("hooks")
    queue.enqueue(0, order_key="goes on", skip_if_dead=True)
    queue.claim().fail("broken")
    job_id = halt(queue, "Zoë\x1b")
    assert examine(cli, "keys") == [
        ("problem", f"order key 'Zoë\\x1b' of queue 'hooks' is halted by dead job {job_id}")
    ]
    assert cli.json("stats")[0]["halted_by"] == {"Zoë\x1b": job_id}
    printed = cli.ok("stats")
    assert "1 halted key" in printed
    assert ["hooks", "Zoë\\x1b", str(job_id)] in lines(printed)
    scraped = metrics(live_store)
    assert scraped["alkstore_halted_keys", "hooks"] == scraped["alkstore_order_key_halted", "Zoë\x1b", "hooks"] == 1

    cli.ok("jobs", "requeue", job_id)
    assert examine(cli, "keys") == []
    assert "halted" not in cli.ok("stats").lower()
    assert metrics(live_store)["alkstore_halted_keys", "hooks"] == 0


def test_ten_halted_keys_are_named_and_the_rest_are_counted(cli, live_store):
    for number in range(12):
        halt(live_store.queue("hooks"), f"key {number}")
    findings = examine(cli, "keys")
    assert len(findings) == 11
    assert findings[-1] == ("problem", "queue 'hooks' has 2 more halted order keys")


def test_the_ten_largest_backlogs_are_shown_largest_first(cli, live_store):
    for size in range(1, 13):
        live_store.queue("imports").enqueue_many(range(size), fair_key=f"t{size}")
    largest = [(f"t{size}", size) for size in range(12, 2, -1)]
    assert list(cli.json("stats")[0]["fair_backlogs"].items()) == largest
    assert lines(cli.ok("stats"))[-10:] == [["imports", key, str(size)] for key, size in largest]
    scraped = {key[1]: value for key, value in metrics(live_store).items() if key[0] == "alkstore_fair_key_backlog"}
    assert scraped == dict(largest)


@pytest.mark.parametrize("key", ["fair_key", "order_key", "debounce_key"])
def test_a_keyed_task_with_no_worker_is_a_problem(cli, live_store, key):
    live_store.queue("q").enqueue({"task": "send", "kwargs": {}}, **{key: "a"})
    assert "Start one: alkstore worker" in "".join(
        finding["cure"] or "" for finding in json.loads(cli("doctor", "--json").out)
    )


def test_a_halted_key_goes_on_once_its_job_is_deleted(cli, live_store):
    queue = live_store.queue("q")
    dead, following = queue.enqueue_many([1, 2], order_key="a")
    queue.claim().fail("no")
    assert "use `jobs delete`" in cli("jobs", "purge", dead, "--state", "dead", "--yes").err
    assert queue.claim() is None
    assert cli.ok("jobs", "delete", dead) == f"Deleted {dead}.\n"
    assert queue.claim().id == following
    assert f"there is no job {dead}" in cli.error(1, "jobs", "delete", dead)


def test_a_backlog_includes_the_jobs_that_wait_for_another_key(cli, live_store):
    queue = live_store.queue("q")
    queue.enqueue_many(range(5), fair_key="ordered", order_key="a")
    queue.enqueue_many(range(4), fair_key="capped", concurrency_key="a")
    assert len(queue.claim_batch(9)) == 2
    assert cli.json("stats")[0]["fair_backlogs"] == {"ordered": 4, "capped": 3}
