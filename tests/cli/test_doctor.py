"""`alkstore doctor`, with real faults. Those that take long to provoke are in tests/domain/test_diagnosis.py."""

import json
import os
from contextlib import closing

import psycopg
import pytest

from alkstore import App
from alkstore_app.admin import Admin
from alkstore_app.worker.heartbeat import WorkerHeartbeat


def examine(cli, check, *arguments):
    code, out, _ = cli("doctor", "--json", *arguments)
    findings = json.loads(out)
    assert code == any(finding["level"] == "problem" for finding in findings)
    return [(finding["level"], finding["message"]) for finding in findings if finding["check"] == check]


def test_a_sound_store(cli, live_store, engine):
    checks = [finding["check"] for finding in cli.json("doctor")]
    assert checks == ["schema", *(["sqlite", "wal"] if engine == "sqlite" else ["vacuum"]), "listen", "workers"]
    assert "a notification arrived" in cli.ok("doctor")


def test_a_newer_schema(cli, database, live_store):
    database.execute(f"UPDATE {database.table('meta')} SET revision = 99")
    assert examine(cli, "schema")[0][0] == "warning"
    database.execute(f"UPDATE {database.table('meta')} SET oldest_usable = 99")
    assert "upgrade alkstore" in examine(cli, "database")[0][1]
    assert "migrate" not in cli("doctor").out


def test_work_that_no_live_worker_knows(cli, live_store):
    queue = live_store.queue("mail")
    queue.enqueue_many([{"task": "send", "kwargs": {}}, {"task": "gone", "kwargs": {}}])
    assert examine(cli, "workers") == [("problem", "2 ready jobs: no live worker serves queue 'mail'")]
    assert "Start one" in cli("doctor").out
    WorkerHeartbeat(live_store._runtime, ["mail"], ["send"], 1).send({}, [])
    assert examine(cli, "workers") == [("problem", "2 ready jobs: no live worker on queue 'mail' knows task 'gone'")]
    queue.pause()
    live_store.schedule("nightly", "0 3 * * *", "reports", {"task": "report", "kwargs": {}})
    assert examine(cli, "workers") == [("problem", "schedule 'nightly': no live worker serves queue 'reports'")]
    live_store.pause_schedule("nightly")
    assert examine(cli, "workers") == [("ok", "1 live, and nothing waits for one")]


@pytest.mark.parametrize("payload", [{"task": "gone", "kwargs": {}}, {"task": "gone"}])
def test_jobs_that_workers_put_off_because_they_do_not_know_the_task(cli, database, live_store, payload):
    live_store.queue("default").enqueue({"task": "later", "kwargs": {}}, delay=3600)
    live_store.queue("default").enqueue(payload)
    with closing(App(database.url, **database.options)) as app:
        app.run_worker(burst=True)
    WorkerHeartbeat(live_store._runtime, ["default"], ["send"], 1).send({}, [])
    said = "jobs that workers have put off: no live worker on queue 'default' knows task 'gone'"
    assert examine(cli, "workers") == [("problem", said)]


@pytest.mark.parametrize("engine", ["sqlite"])
def test_an_oversized_wal(cli, database, live_store):
    os.truncate(f"{database.path}-wal", 200 * 2**20)
    assert examine(cli, "wal") == [("problem", "has grown to 200.0 MiB")]


@pytest.mark.parametrize("engine", ["postgres"])
def test_a_pooler_with_no_direct_connection(cli, database, live_store):
    assert examine(cli, "listen", "--pooler")[0][0] == "warning"
    assert examine(cli, "listen", "--pooler", "--listen-url", database.url)[0][0] == "ok"


@pytest.mark.parametrize("engine", ["postgres"])
def test_the_oldest_transaction_is_found(database, live_store):
    admin, connection = Admin(live_store), database.connect()
    connection.execute("SELECT txid_current()")
    oldest = admin._run(admin._ports.introspection.status()).oldest_transaction
    assert oldest.pid == connection.info.backend_pid
    assert oldest.age > 0


@pytest.mark.parametrize("engine", ["postgres"])
def test_a_role_that_cannot_see_other_sessions_is_told_the_grant(cli, database, own_cluster):
    cli.ok("migrate", "--url", own_cluster.url)
    url = own_cluster.url.replace("//postgres@", "//Shop@")
    with psycopg.connect(own_cluster.url, autocommit=True) as admin:
        admin.execute(f'CREATE ROLE "Shop" LOGIN; GRANT USAGE ON SCHEMA {database.schema} TO "Shop"')
        admin.execute(f'GRANT ALL ON ALL TABLES IN SCHEMA {database.schema} TO "Shop"')
        (finding,) = [each for each in cli.json("doctor", "--url", url) if each["check"] == "vacuum"]
        assert finding["level"] == "warning"
        assert finding["message"].startswith("cannot tell")
        assert finding["cure"] == 'GRANT pg_read_all_stats TO "Shop";'
        admin.execute(finding["cure"])
    assert examine(cli, "vacuum", "--url", url)[0][0] == "ok"
