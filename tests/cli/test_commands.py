"""Each command, against a store that the library filled."""

import json
import signal
from datetime import UTC, datetime, timedelta
from importlib.metadata import version

import pytest

from tests.support.waiting import PATIENCE_S, wait_until

HOSTILE = "[bold]a[/x]\x1b[2J\x9b\n\r\u202eb"
SPELLED = r"[bold]a[/x]\x1b[2J\x9b\n\r\u202eb"
READERS = ["stats", "jobs list", "jobs show 1", "streams list", "streams tail s", "schedules list", "locks", "workers"]
REPAIRERS = ["jobs requeue 1", "jobs purge q --state dead -y", "queues pause q", "schedules remove s", "dashboard"]


@pytest.fixture
def queue(live_store):
    return live_store.queue("mail")


def add_dead(queue, error="Traceback\nValueError: no\n"):
    job_id = queue.enqueue({"to": "é"}, priority=9)
    queue.claim().fail(error)
    return job_id


def cells(printed):
    return [line.split() for line in printed.splitlines()[1:]]


def test_no_command_but_enqueue_and_migrate_creates_anything(cli, database):
    for command in READERS + REPAIRERS:
        assert "alkstore migrate" in cli.error(1, *command.split())
    code, out, _ = cli("doctor")
    assert code == 1
    assert "alkstore migrate" in out
    assert "CREATE TABLE" in cli.ok("migrate", "--sql")
    if database.engine == "sqlite":
        assert not list(database.path.parent.glob("app.db*"))
    else:
        assert not database.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [database.schema])


def test_an_empty_store_says_so(cli):
    assert cli.ok("migrate") == cli.ok("migrate") == "The schema is up to date.\n"
    for command in ("stats", "jobs list", "streams list", "schedules list", "locks", "workers"):
        assert cli.ok(*command.split()).startswith("No ")
        assert cli.json(*command.split()) == []


def test_the_printed_sql_builds_a_working_schema(cli, database, open_store):
    connection = database.connect()
    (connection.executescript if database.engine == "sqlite" else connection.execute)(cli.ok("migrate", "--sql"))
    connection.commit()
    queue = open_store(migrate=False).queue("mail")
    queue.enqueue(1)
    assert queue.claim().ack()
    (revision,) = database.execute(f"SELECT revision FROM {database.table('meta')}")[0]
    assert cli.ok("migrate", "--sql", "--since", revision) == ""
    assert "latest revision" in cli.error(2, "migrate", "--sql", "--since", revision + 1)
    assert "--sql" in cli.error(2, "migrate", "--since", 1)


def test_stats(cli, queue):
    add_dead(queue)
    queue.enqueue_many([1, 2, 3])
    queue.enqueue_many([4, 5, 6], delay=3600)
    queue.claim()
    assert cells(cli.ok("stats"))[0][:7] == ["mail", "2", "3", "0", "1", "0", "1"]
    (row,) = cli.json("stats")
    assert [row[key] for key in ("name", "ready", "scheduled", "processing", "dead")] == ["mail", 2, 3, 1, 1]


def test_stats_are_watched_until_interrupted(cli, queue, spawn):
    process, printed = spawn("stats", "--watch", "--interval", 0.1, "--json")
    wait_until(lambda: "[]" in printed.read_text())
    queue.enqueue(1)
    wait_until(lambda: '"ready": 1' in printed.read_text())
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE_S) == 130
    assert "Traceback" not in printed.read_text()


def test_jobs_are_listed_by_id_across_queues_and_paged(cli, live_store, queue):
    dead = add_dead(queue)
    ids = [dead, live_store.queue("a").enqueue(1), queue.enqueue({"task": "send"}), live_store.queue("z").enqueue(2)]

    def listed(*arguments):
        return [job["id"] for job in cli.json("jobs", "list", *arguments)]

    assert listed() == ids
    assert listed("mail") == [dead, ids[2]]
    assert listed("--state", "dead") == [dead]
    assert listed("--after", dead, "--limit", 2) == ids[1:3]
    assert cli("jobs", "list", "--limit", 3).err == f"There are more: --after {ids[2]}\n"
    assert cli("jobs", "list", "--limit", 4).err == ""
    assert len(listed("--limit", 10_000)) == 4
    rows = cells(cli.ok("jobs", "list", "mail"))
    assert (rows[0][-2:], rows[1][-2:]) == (["ValueError:", "no"], ['{"task":', '"send"}'])


def test_a_job_is_shown_whole(cli, live_store, queue):
    job_id = add_dead(queue)
    printed = cli.ok("jobs", "show", job_id)
    assert '"to": "é"' in printed
    assert "Traceback\nValueError: no" in printed
    job = cli.json("jobs", "show", job_id)
    assert (job["state"], job["payload"], job["attempts"]) == ("dead", {"to": "é"}, 1)
    assert datetime.fromisoformat(job["died_at"]) == queue.get_job(job_id).died_at
    kept = live_store.queue("kept", done_retention_s=60)
    done = kept.enqueue(1)
    kept.claim().ack("sent")
    assert cli.ok("jobs", "show", done).endswith('result\n"sent"\n')
    assert "no job 999" in cli.error(1, "jobs", "show", 999)
    assert "id must be" in cli.error(2, "jobs", "show", 2**64)


def test_requeue_and_cancel_do_what_they_can_and_name_the_rest(cli, queue):
    dead, other, pending = add_dead(queue), add_dead(queue), queue.enqueue(1)
    code, out, err = cli("jobs", "requeue", pending, dead, dead, 999, "--json")
    assert (code, json.loads(out)) == (1, {"requeued": [dead]})
    assert f"job {pending} is pending, not dead" in err
    assert "no job 999" in err
    assert queue.get_job(dead).state == "pending"
    assert "has already ended" in cli.error(1, "jobs", "cancel", other)
    assert cli.ok("jobs", "cancel", dead, pending) == f"Cancelled {dead}, {pending}.\n"
    assert [job.id for job in queue.jobs()] == [other]


def test_an_outbox_is_reached_by_the_name_that_stats_shows(cli, live_store):
    job_id = add_dead(live_store.outbox("hooks").queue)
    (row,) = cli.json("stats")
    assert [job["id"] for job in cli.json("jobs", "list", row["name"])] == [job_id]
    assert cli.json("jobs", "requeue", job_id) == {"requeued": [job_id]}


def test_purge_asks_first(cli, queue):
    add_dead(queue)
    queue.enqueue(1)
    queue.enqueue(2, delay=3600)
    purge = ("jobs", "purge", "mail", "--state")
    assert "--yes" in cli.error(2, *purge, "pending", stdin=b"y\n")
    for answer in ("n\n", "\n"):
        code, _, err = cli(*purge, "pending", typed=answer)
        assert code == 1
        assert "Delete 2 pending jobs from 'mail'?" in err
    assert len(queue.jobs()) == 3
    assert cli.json(*purge, "pending", typed="y\n") == {"deleted": 2}
    assert cli.ok(*purge, "dead", "--yes") == "Deleted 1 job.\n"
    assert cli.json(*purge, "dead") == {"deleted": 0}


def test_pause_resume_and_throttle(cli, queue):
    queue.enqueue(1)
    assert cli.ok("queues", "pause", "mail") == "Paused 'mail'.\n"
    cli.ok("queues", "throttle", "mail", 10, "--per", 60, "--burst", 3)
    assert queue.claim() is None
    assert "paused, 10 in 60 s" in cli.ok("stats")
    assert cli.json("stats")[0]["throttle"] == {"limit": 10, "per_s": 60, "burst": 3}
    cli.ok("queues", "resume", "mail")
    cli.ok("queues", "throttle", "mail", "--off")
    assert (queue.stats().paused, queue.stats().throttle) == (False, None)
    assert "check the name" in cli.ok("queues", "pause", "mial")
    for mistake in ([], [5, "--off"], [0], [5, "--per", "nan"]):
        cli.error(2, "queues", "throttle", "mail", *mistake)


def test_streams_are_listed_tailed_and_trimmed(cli, live_store):
    stream = live_store.stream("orders")
    stream.publish_many(list("abcde"), key="k")
    stream.save_offset("billing", 2)

    def tail(*arguments):
        return [json.loads(line)["payload"] for line in cli.ok("streams", "tail", *arguments, "--json").splitlines()]

    assert cells(cli.ok("streams", "list")) == [["orders", "5", "5", "billing", "2", "3", "0", "0"]]
    assert tail("orders", "-n", 2) == ["d", "e"]
    assert tail("orders", "-n", 0) == tail("other") == []
    assert cli.ok("streams", "tail", "orders", "-n", 1).endswith('k  "e"\n')
    assert "have not read them all: 'billing'" in cli.error(2, "streams", "trim", "orders", 3)
    assert cli("streams", "trim", "orders", 3, typed="n\n").code == 1
    assert cli.json("streams", "trim", "orders", 3, "--yes") == {"deleted": 3}
    assert tail("orders") == ["d", "e"]
    (listed,) = cli.json("streams", "list")
    assert (listed["head"], listed["kept"], listed["consumers"]["billing"]["offset"]) == (5, 2, 2)


def test_a_stream_is_followed(cli, live_store, spawn):
    stream = live_store.stream("orders")
    stream.publish("old")
    process, printed = spawn("streams", "tail", "orders", "--follow")
    wait_until(lambda: "old" in printed.read_text())
    stream.publish("new")
    wait_until(lambda: "new" in printed.read_text())
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE_S) == 130


def test_schedules_are_listed_paused_resumed_and_removed(cli, live_store):
    live_store.schedule("nightly", "0 3 * * *", "reports", {"kind": "sales"}, tz="Asia/Tokyo")
    (listed,) = cli.json("schedules", "list")
    assert (listed["payload"], listed["next_fire_at"][11:]) == ({"kind": "sales"}, "18:00:00+00:00")
    cli.ok("schedules", "pause", "nightly")
    assert cells(cli.ok("schedules", "list"))[0][-1] == "paused"
    cli.ok("schedules", "resume", "nightly")
    assert cells(cli.ok("schedules", "list"))[0][-1] == "18:00:00Z"
    cli.ok("schedules", "remove", "nightly")
    for verb in ("pause", "resume", "remove"):
        assert "no schedule 'nightly'" in cli.error(1, "schedules", verb, "nightly")


def test_a_preview_needs_no_database(bare):
    before = datetime.now(UTC)
    fires = bare.json("schedules", "preview", "0 9 * * *", "--tz", "Asia/Tokyo", "-n", 2)
    assert [fire[10:] for fire in fires] == ["T09:00:00+09:00"] * 2
    first, second = map(datetime.fromisoformat, fires)
    assert before < first == second - timedelta(days=1)
    assert bare.ok("schedules", "preview", "@every 5m").count("UTC\n") == 5


def test_locks(cli, live_store):
    lock = live_store.try_lock("reindex", 3600)
    (listed,) = cli.json("locks")
    assert (listed["name"], listed["fence"], listed["expired"]) == ("reindex", lock.fence, False)
    assert cells(cli.ok("locks"))[0][-2] == "held"
    lock.renew(0.001)
    wait_until(lambda: cells(cli.ok("locks"))[0][-2] == "expired")


def test_hostile_text_stays_text(cli, live_store):
    job_id = add_dead(live_store.queue(HOSTILE), HOSTILE)
    live_store.queue(HOSTILE).enqueue({"task": HOSTILE})
    live_store.stream(HOSTILE).publish(HOSTILE, key=HOSTILE)
    live_store.stream(HOSTILE).save_offset(HOSTILE, 1)
    live_store.schedule(HOSTILE, "@every 5m", HOSTILE)
    live_store.try_lock(HOSTILE, 60)
    commands = ["stats", "jobs list", f"jobs show {job_id}", "streams list", "schedules list", "locks", "doctor"]
    named = ["streams tail", "queues pause", "schedules pause"]
    for arguments in [*map(str.split, commands), *([*each.split(), HOSTILE] for each in named)]:
        printed = cli(*arguments).out
        assert SPELLED in printed, arguments
        assert printed.replace("\n", "").isprintable(), arguments
    assert cli.json("stats")[0]["name"] == HOSTILE
    assert cli.ok("jobs", "show", job_id, "--json").strip().isprintable()
    assert cli.error(2, "stats", f"--{HOSTILE}").isprintable()


def test_ids_beyond_a_double_stay_exact(cli, database, queue):
    queue.enqueue(0)
    if database.engine == "sqlite":
        database.execute(f"UPDATE {database.table('meta')} SET job_id_floor = {2**53}")
    else:
        database.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", [database.table("jobs"), 2**53])
    big = 2**53 + 1
    assert cli.json("enqueue", "mail", big) == {"ids": [big]}
    assert cells(cli.ok("jobs", "list", "--after", 2**53))[0][0] == str(big)
    assert cli.json("jobs", "show", big)["payload"] == big
    assert cli.json("jobs", "cancel", big) == {"cancelled": [big]}


def test_the_url_goes_before_or_after_the_command_and_beats_the_environment(bare, tmp_path, monkeypatch):
    monkeypatch.setenv("ALKSTORE_URL", str(tmp_path / "other.db"))
    bare.ok("enqueue", "mail", 1, "--url", tmp_path / "app.db")
    assert bare.json("--url", tmp_path / "app.db", "stats")[0]["ready"] == 1
    assert not (tmp_path / "other.db").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["stats"], "ALKSTORE_URL"),
        (["stats", "--url", "mysql://db"], "mysql"),
        (["jobs", "lst"], "alkstore jobs --help"),
        (["jobs", "show", "x"], "integer"),
        (["jobs", "purge", "mail"], "pending, processing, done, dead"),
        (["schedules", "preview", "0 0 30 2 *"], "never fire"),
        (["schedules", "preview", "0 9 * * *", "--tz", "Mars"], "'Mars'"),
        (["schedules", "preview", "@every 3650d", "-n", 1000], "9999"),
    ],
)
def test_a_mistake_is_one_line_and_exits_2(bare, arguments, said):
    assert said in bare.error(2, *arguments)


def test_help_and_version(bare):
    assert "doctor" in bare.ok("--help")
    assert bare.ok("--version") == f"{version('alkstore')}\n"
    assert "\n  requeue" in "".join(bare("jobs")[1:])


def test_completion(bare, monkeypatch):
    for name, value in {"_ALKSTORE_COMPLETE": "complete_bash", "COMP_WORDS": "alkstore jobs re"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("COMP_CWORD", "2")
    assert bare.ok() == "requeue\nretry\n"


def test_text_that_the_terminal_cannot_encode_is_escaped(bare, spawn, monkeypatch, tmp_path):
    bare.ok("--url", tmp_path / "app.db", "enqueue", "猫", 1)
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    process, printed = spawn("stats")
    assert process.wait(PATIENCE_S) == 0
    assert r"\u732b" in printed.read_text()
