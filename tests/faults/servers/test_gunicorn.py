"""gunicorn's gevent worker patches `threading` after its fork, and so after a preloaded application has made locks."""

import pytest

GUNICORN = ["-m", "gunicorn", "--bind=fd://{socket}", "--worker-class=gevent", "--workers=2", "application:application"]
GREENLETS = 12  # more than the pool has connections


@pytest.fixture(params=["not preloaded", "preloaded", "preloaded and unopened", "preloaded and patched first"])
def start(request, serve, tmp_path):
    arguments = GUNICORN if request.param == "not preloaded" else [*GUNICORN, "--preload"]
    if request.param == "preloaded and patched first":
        (settings := tmp_path / "settings.py").write_text("from gevent import monkey; monkey.patch_all()")
        arguments = [*arguments, f"--config={settings}"]
    at_start = "unopened" if request.param == "preloaded and unopened" else "used"
    # psycopg chooses how to wait when it is imported. Before the patch, that is a way which never yields.
    for_psycopg = {"PSYCOPG_WAIT_FUNC": "wait_poll"} if request.param == "preloaded" else {}
    return lambda *, waits_for_locks: serve(arguments, at_start=at_start, **(for_psycopg if waits_for_locks else {}))


def test_greenlets_wait_for_each_others_transactions(start, database):
    server = start(waits_for_locks=True)

    ids = [job_id for _, ids in server.ask_many("yield_in_transactions", [GREENLETS] * 4) for job_id in ids]

    stored = database.execute(f"SELECT id FROM {database.table('jobs')} WHERE queue = 'jobs' ORDER BY id")
    assert [job_id for (job_id,) in stored] == sorted(ids)
    assert len(ids) == GREENLETS * 4
    assert "Traceback" not in server.log


def test_greenlets_listen_and_enqueue(start):
    server = start(waits_for_locks=False)

    assert server.ask("echoes", GREENLETS)[1] == list(range(GREENLETS))
    assert len({job_id for _, job_id in server.ask_many("enqueue", range(100))}) == 100
    assert "Traceback" not in server.log
