"""A Django project with "alkstore.django" in INSTALLED_APPS, run as its developers and its servers would run it."""

import json
import socket
from contextlib import ExitStack

import httpx
import pytest

from tests.support.django_site import Site
from tests.support.waiting import PATIENCE_S, wait_until

pytestmark = pytest.mark.slow
on_postgres = pytest.mark.parametrize("engine", ["postgres"])
on_sqlite = pytest.mark.parametrize("engine", ["sqlite"])
with_each_driver = pytest.mark.parametrize("engine", ["sqlite", "postgres", "psycopg2"])

NOTES = "print(sorted(Note.objects.values_list('text', flat=True)))"


@pytest.fixture
def new_database(request, engine):
    with ExitStack() as made:

        def new_database(site, name):
            if engine == "sqlite":
                return site.sqlite(name)
            server = map(request.getfixturevalue, ["postgres_server", "postgres_admin"])
            return made.enter_context(site.postgres(*server))

        yield new_database


@pytest.fixture
def site(tmp_path, engine, new_database):
    site = Site(tmp_path)
    site.settings["DATABASES"]["default"] = new_database(site, "site.db")
    if engine == "psycopg2":
        site.env["SITE_PSYCOPG2"] = "1"
    return site


def migrate(site, *arguments):
    site.manage("migrate", "--run-syncdb", *arguments)


def jobs(site):
    listed = "[dict(id=j.id, state=j.state, payload=j.payload, meta=dict(j.meta)) for j in app.store.find_jobs()]"
    return json.loads(site.shell(f"import json; print(json.dumps({listed}))"))


@with_each_driver
def test_the_projects_tests_pass_under_each_runner_and_leave_the_real_database_alone(site):
    migrate(site)
    site.shell("write.enqueue('real')")
    before = jobs(site)

    assert "Ran 23 tests" in site.manage("test", "notes.cases")
    assert "Ran 23 tests" in site.manage("test", "notes.cases", "--parallel", "2")
    assert "23 passed" in site.python("-m", "pytest", "-p", "no:cacheprovider", "notes/cases.py")
    assert "Ran 1 test" in site.manage("test", "notes.cases.WithNoDatabase")

    assert jobs(site) == before != []


@on_sqlite
def test_a_test_database_in_a_file_is_cloned_and_kept(site):
    site.database["TEST"] = {"NAME": "test.db"}
    for _ in range(2):
        assert "Ran 23 tests" in site.manage("test", "notes.cases", "--parallel", "2", "--keepdb")
    assert not (site.folder / "site.db").exists()


@with_each_driver
@pytest.mark.parametrize("server", ["wsgi", "asgi"])
def test_jobs_commit_with_their_views_and_a_supervised_worker_runs_them(site, engine, server):
    migrate(site)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd, url = listener.fileno(), f"http://127.0.0.1:{listener.getsockname()[1]}"
        command = {
            "wsgi": ["gunicorn", "--bind", f"fd://{fd}", "django.core.wsgi:get_wsgi_application()"],
            "asgi": ["uvicorn", "--fd", str(fd), "--factory", "django.core.asgi:get_asgi_application"],
        }[server]
        with site.running("-m", *command, pass_fds=[fd]), site.running("manage.py", "alkstore", "worker") as worker:
            for path in ("sync/a", "sync/a lost", "async/b", "async/b lost"):
                httpx.get(f"{url}/{path}", timeout=PATIENCE_S, trust_env=False).raise_for_status()
            wait_until(lambda: {job["state"] for job in jobs(site)} == {"done"})

    assert worker.returncode == 0
    assert site.shell(NOTES) == "['a', 'b', 'b lost, outside', 'b, outside']\n"
    if engine == "psycopg2":
        assert site.shell("print(connection.Database.__name__)") == "psycopg2\n"


@on_postgres
@pytest.mark.parametrize("task", ["count", "acount"])
def test_a_handler_gets_a_fresh_connection_after_one_is_lost(site, task):
    site.database["CONN_MAX_AGE"] = 600
    migrate(site)
    site.shell(f"[{task}.enqueue(drop) for drop in (False, True, False, False)]")
    site.manage("alkstore", "worker", "--burst", "--concurrency", "1")
    assert [job["state"] for job in sorted(jobs(site), key=lambda job: job["id"])] == ["done", "dead", "done", "done"]


@on_postgres
def test_handlers_leave_no_connection_open(site):
    migrate(site)
    sessions = site.shell("""
for task in (count, acount):
    task.enqueue_many([{"drop": False}] * 20)
app.run_worker(burst=True)
app.close()
with connection.cursor() as cursor:
    for _ in range(3000):  # a server ends a session a moment after its client does
        cursor.execute("SELECT count(*), pg_sleep(0.01) FROM pg_stat_activity WHERE datname = current_database()")
        if (sessions := cursor.fetchone()[0]) == 1:
            break
print(sessions)
""")
    assert sessions == "1\n"


def test_a_job_can_opt_out_of_the_transaction(site, engine):
    site.database["OPTIONS"].pop("transaction_mode", None)  # so that SQLite's lock is free for the store's write
    migrate(site)
    site.shell("""
with transaction.atomic():
    write.using(tx=None).enqueue("kept")
    write.enqueue("lost")
    transaction.set_rollback(True)
""")
    assert [job["payload"]["kwargs"] for job in jobs(site)] == [{"text": "kept"}]


def test_another_alias_and_schema_can_be_chosen(site, new_database):
    site.settings["DATABASES"]["jobs"] = new_database(site, "jobs.db")
    site.settings["ALKSTORE"] = {"DATABASE": "jobs", "OPTIONS": {"schema": "my jobs"}}
    migrate(site)
    assert "manage.py migrate" in site.shell("write.enqueue('early')", code=1)
    migrate(site, "--database", "jobs")

    site.shell("""
for text in ("kept", "lost"):
    with transaction.atomic("jobs"):
        write.enqueue(text)
        transaction.set_rollback(text == "lost", "jobs")
""")
    site.manage("alkstore", "worker", "--burst", "--settings", "settings")
    assert site.shell(NOTES) == "['kept']\n"


@on_postgres
def test_the_stores_connections_have_the_databases_options(site, postgres_admin):
    role = f"{site.database['NAME']} owner"
    postgres_admin.execute(f'CREATE ROLE "{role}"')
    postgres_admin.execute(f'ALTER DATABASE {site.database["NAME"]} OWNER TO "{role}"')
    site.database["OPTIONS"] = {"assume_role": role, "options": "-c work_mem=5MB", "server_side_binding": True}
    migrate(site)

    found = site.shell("""
write.enqueue("a")
with app.store.transaction() as tx:
    print(*tx.execute("SELECT current_user, current_setting('work_mem')")[0], end=" ")
print(app.drain())
""")
    assert found == f"{role} 5MB 1\n"


def test_the_setting_names_hooks_by_their_paths(site):
    hooks = {"around": "notes.hooks.around", "on_failure": "notes.hooks.on_failure"}
    site.settings["ALKSTORE"] = {"OPTIONS": {**hooks, "propagate": ["notes.context.request_id"]}}
    migrate(site)
    site.shell("from notes.context import *; request_id.set('r1'); write.enqueue('a'); awrite.enqueue('a')")

    output = site.manage("alkstore", "worker", "--burst", "--concurrency", "1")

    assert output.count("around True") == 2
    assert output.count("\nfailed 2 ") == 1
    assert [job["meta"] for job in jobs(site)] == [{"request_id": "r1"}] * 2


@on_sqlite
@pytest.mark.parametrize(
    ("database", "setting", "code", "message"),
    [
        ({}, {}, 0, "no issues"),
        ({"OPTIONS": {}}, {}, 0, "alkstore.W001"),
        ({}, {"DATABASE": "jobs"}, 1, "alkstore.E001"),
        ({"ENGINE": "django.db.backends.dummy"}, {}, 1, "alkstore.E002"),
        ({"NAME": ":memory:"}, {}, 1, "alkstore.E003"),
        ({}, {"OPTIONS": {"around": "notes.hooks.missing"}}, 1, "alkstore.E004"),
        ({}, {"ALIAS": "jobs"}, 1, 'only the keys "DATABASE" and "OPTIONS"'),
        ({}, {"OPTIONS": {"shema": "jobs"}}, 1, "keys among around,"),
    ],
)
def test_a_mistake_in_the_settings_is_named(site, database, setting, code, message):
    site.database.update(database)
    site.settings["ALKSTORE"] = setting
    assert message in site.manage("check", code=code)


@on_sqlite
def test_the_command_keeps_its_help_and_its_exit_codes(site):
    assert "manage.py migrate" in site.manage("alkstore", "stats", code=1)
    migrate(site)
    assert "--concurrency" in site.manage("alkstore", "worker", "--help")
    assert "manage.py alkstore jobs --help" in site.manage("alkstore", "jobs", "lsit", code=2)
    went_on = site.shell("from django.core.management import call_command as c; c('alkstore', 'stats'); print('on')")
    assert went_on.endswith("\non\n")
