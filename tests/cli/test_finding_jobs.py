"""The filters of `alkstore jobs`, and the changes in bulk."""

import pytest
import typer

from tests.contract.test_finding_jobs import call, kill


@pytest.fixture
def queue(live_store):
    return live_store.queue("mail", done_retention_s=60)


def listed(cli, *arguments):
    return [job["id"] for job in cli.json("jobs", "list", *arguments)]


def test_list_takes_every_filter(cli, queue):
    number = kill(queue, call("charge", order=4711, to="Zoë"), KeyError("card"), meta={"tenant": 7})
    text = queue.enqueue(call("ship", order="4711"), unique_key="k")
    assert listed(cli, "--task", "charge") == listed(cli, "--error-type", "KeyError") == [number]
    assert listed(cli, "--arg", "order=4711", "--arg", "to=Zoë") == listed(cli, "--meta", "tenant=7") == [number]
    assert listed(cli, "--arg", 'order="4711"') == listed(cli, "--key", "k") == [text]
    assert listed(cli, "--text", "4711", "--queue", "mail", "--since", "1h") == [number, text]
    assert listed(cli, "--until", "1h") == listed(cli, "--since", "2999-01-01") == []
    assert listed(cli, "--newest") == [text, number]
    assert cli("jobs", "list", "--newest", "--limit", 1).err == f"There are more: --before {text}\n"
    assert listed(cli, "--before", text) == [number]
    row = cli.ok("jobs", "list", "--state", "dead").splitlines()[1]
    assert row.split(maxsplit=6)[-1].split() == [
        "charge",
        '{"order":',
        "4711,",
        '"to":',
        '"Zoë"}',
        "KeyError:",
        "'card'",
    ]
    assert "no queue 'mial'" in cli.ok("jobs", "list", "mial")


def test_mistakes_are_named(bare, tmp_path):
    for arguments, problem in [
        (["list", "--arg", "4711"], "NAME=VALUE"),
        (["list", "--arg", "a=1", "--arg", "a=2"], "'a' twice"),
        (["list", "--since", "yesterday"], "--since must be ISO 8601"),
        (["list", "--until", "9" * 20 + "d"], "--until must be"),
        (["list", "--after", 1, "--newest"], "--after"),
        (["list", "a", "--queue", "b"], "one queue"),
        (["cancel"], "ids of jobs, or filters"),
        (["cancel", "--task", "", "--yes"], "task must have 1 to"),
        (["requeue", 1, "--task", "a"], "not both"),
    ]:
        assert problem in bare.error(2, "jobs", *arguments, "--url", tmp_path / "absent.db")


def test_a_bulk_change_says_how_many_and_asks_first(cli, queue):
    dead = [kill(queue, call(task)) for task in "aab"]
    queue.enqueue(call("a"), delay=3600)
    requeue = ("jobs", "requeue", "--task", "a")
    assert "Requeue 2 jobs?" in cli.error(2, *requeue)
    assert cli(*requeue, typed="n\n").code == 1
    assert listed(cli, "--state", "dead") == dead
    assert cli.ok(*requeue, typed="y\n").strip() == "Requeued 2 jobs."
    assert cli.json("jobs", "run-now", "--task", "a", "--yes") == {"changed": 1}
    assert cli.json("jobs", "cancel", "--queue", "mail", "--yes") == {"changed": 3}
    assert cli.json("jobs", "purge", "--state", "dead", "--task", "a") == {"deleted": 0}
    assert listed(cli) == dead[2:]


def test_a_job_that_comes_while_the_question_waits_is_spared(cli, queue, monkeypatch):
    queue.enqueue(1)
    monkeypatch.setattr(typer, "confirm", lambda *_, **__: queue.enqueue("late"))
    assert cli.json("jobs", "cancel", "--queue", "mail", typed="") == {"changed": 1}
    assert [job.payload for job in queue.jobs()] == ["late"]


def test_a_refusal_says_what_is_in_the_way(cli, queue):
    dead = kill(queue, 1, unique_key="k")
    holder = queue.enqueue(1, unique_key="k", delay=3600)
    assert f"job {holder} has its unique key 'k'" in cli.error(1, "jobs", "requeue", dead)
    assert "Left 1 job alone: a live job has the unique key" in cli("jobs", "requeue", "--key", "k", "--yes").err
    assert cli.json("jobs", "run-now", holder) == {"due": [holder]}
    assert cli.error(1, "jobs", "run-now", holder, dead).endswith(f"already due; job {dead} is dead, not pending")


def test_cancelling_a_running_job_warns(cli, queue):
    first, _, waiting = queue.enqueue_many([1, 2, 3])
    queue.claim_batch(2)
    assert cli("jobs", "cancel", waiting).err == ""
    assert "may run to its end" in cli("jobs", "cancel", first).err
    assert "1 running job. A sync handler" in cli("jobs", "cancel", "--queue", "mail", "--yes").err
    assert queue.jobs() == []


def test_show_has_the_history_and_does_not_blame_a_done_job(cli, queue):
    job_id = queue.enqueue(1)
    queue.claim(worker_id="w1").retry(ValueError("first\nsecond"), delay=0)
    queue.claim().ack()
    printed = cli.ok("jobs", "show", job_id)
    assert printed.splitlines()[-1].split()[-5:] == ["w1", "failed", "ValueError:", "first", "second"]
    assert "last_error" not in printed
    (attempt,) = cli.json("jobs", "show", job_id)["history"]
    assert (attempt["number"], attempt["error_type"]) == (1, "builtins.ValueError")


def test_a_row_has_the_exception_of_a_traceback_that_has_no_stored_type(cli, queue):
    kill(queue, 1, 'Traceback (most recent call last):\n  File "a.py", line 1\n    f()\nOSError: first\nsecond')
    assert cli.ok("jobs", "list").split()[-4:] == ["1", "OSError:", "first", "second"]
