"""Django's admin, in a copy of the example shop that runs in processes of its own."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from psycopg.conninfo import conninfo_to_dict

from tests.dashboard.test_browser import browser, chromium, page  # noqa: F401
from tests.support.waiting import PATIENCE_S

pytestmark = pytest.mark.slow

SHOP = Path(__file__).parents[2] / "examples" / "django_shop"
JOBS = "/admin/alkstore/alkstorejob/"

SETTINGS = """
DATABASES = {databases!r}
ALKSTORE = {{"DATABASE": {alias!r}}}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
"""
APPLICATIONS = """
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application

wsgi, asgi = StaticFilesHandler(get_wsgi_application()), get_asgi_application()
"""
ADD_A_USER = "from django.contrib.auth.models import User; User.objects.create_superuser('ada', password='secret')"
ADD_A_DEAD_JOB = """
from alkstore.django import app
from shop.tasks import confirm

confirm.enqueue(4711)
app.store.queue("emails").claim().fail("the mail server is down")
"""
STATES = "from alkstore.django import app; print([job.state.value for job in app.store.find_jobs()])"


class Project:
    def __init__(self, folder):
        self.folder = shutil.copytree(SHOP, folder, ignore=shutil.ignore_patterns("*.db*", "__pycache__"))
        self.env = os.environ | {"DJANGO_SETTINGS_MODULE": "settings"}
        (folder / "applications.py").write_text(APPLICATIONS)

    def configure(self, lines):
        with (self.folder / "settings.py").open("a") as settings:
            print(lines, file=settings)

    def manage(self, *arguments):
        command = [sys.executable, "-W", "error", "manage.py", *arguments]
        outcome = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True, check=False)
        assert outcome.returncode == 0, outcome.stdout + outcome.stderr
        return outcome.stdout

    def shell(self, code):
        return self.manage("shell", "-v", "0", "-c", code).strip()

    @contextmanager
    def serving(self, interface):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            fd = listener.fileno()
            server = {
                "wsgi": [
                    "gunicorn",
                    "applications:wsgi",
                    "--bind",
                    f"fd://{fd}",
                    "--threads",
                    "4",
                    "--keep-alive",
                    "0",
                ],
                "asgi": ["uvicorn", "applications:asgi", "--fd", str(fd), "--ws", "none", "--lifespan", "off"],
            }[interface]
            command = [sys.executable, "-m", *server]
            with subprocess.Popen(command, cwd=self.folder, env=self.env, pass_fds=[fd]) as process:
                try:
                    yield f"http://127.0.0.1:{listener.getsockname()[1]}"
                finally:
                    process.terminate()


@pytest.fixture
def alias():
    return "default"


@pytest.fixture
def postgres_name(postgres_admin):
    """A database of its own, since Django's tables have no schema to go in."""
    name = f"admin_{uuid.uuid4().hex}"
    postgres_admin.execute(f"CREATE DATABASE {name}")
    yield name
    postgres_admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def project(request, tmp_path, engine, alias):
    """Every database has ATOMIC_REQUESTS. With another alias, the default database is a SQLite file."""

    def sqlite(name):
        options = {"transaction_mode": "IMMEDIATE"}
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": str(tmp_path / name), "OPTIONS": options}

    database = sqlite("jobs.db")
    if engine == "postgres":
        name = request.getfixturevalue("postgres_name")
        options = conninfo_to_dict(request.getfixturevalue("postgres_server"))
        options.pop("dbname", None)
        database = {"ENGINE": "django.db.backends.postgresql", "NAME": name, "OPTIONS": options}
    databases = {"default": sqlite("shop.db")} | {alias: database}
    project = Project(tmp_path / "project")
    atomic = {name: each | {"ATOMIC_REQUESTS": True} for name, each in databases.items()}
    project.configure(SETTINGS.format(databases=atomic, alias=alias))
    return project


@contextmanager
def logged_in(address):
    with httpx.Client(base_url=address, timeout=PATIENCE_S, trust_env=False, follow_redirects=True) as client:
        client.get("/admin/login/")
        post(client, "/admin/login/", username="ada", password="secret", next="/admin/")
        yield client


def post(client, address, **form):
    return client.post(address, data=form | {"csrfmiddlewaretoken": client.cookies["csrftoken"]})


@pytest.mark.parametrize("alias", ["default", "jobs"])
def test_the_admin_inside_a_test_case(project):
    shutil.copy(Path(__file__).with_name("admin_cases.py"), project.folder)
    assert re.search(r"Found \d\d test", project.manage("test", "admin_cases"))


@pytest.mark.parametrize(("interface", "alias"), [("wsgi", "jobs"), ("asgi", "default")])
def test_a_server_says_to_migrate_and_then_works_without_a_restart(project, interface, alias):
    before = "from settings import *\nINSTALLED_APPS = INSTALLED_APPS[:-2]  # no alkstore, no shop\ndel ROOT_URLCONF"
    (project.folder / "before.py").write_text(before)
    project.manage("migrate", "--settings", "before")
    project.shell(ADD_A_USER)

    with project.serving(interface) as address, logged_in(address) as client:
        for early in (client.get(JOBS), client.get(f"{JOBS}1/change/")):
            assert early.status_code == 503
            assert "manage.py migrate" in early.text

        project.manage("migrate", "--database", alias)
        project.shell(ADD_A_DEAD_JOB)
        assert "the mail server is down" in client.get(JOBS).text
        assert "Requeued 1 job." in post(client, JOBS, action="requeue", _selected_action="1").text
        assert "Cancelled 1 job." in post(client, f"{JOBS}1/change/", action="cancel", post="yes").text
        assert client.get("/admin/").text.count("Job 1 (shop.tasks.confirm)") == 2
    assert project.shell(STATES) == "[]"


def test_djangos_commands_do_not_trip_on_the_model(project):
    project.manage("migrate")
    project.shell(ADD_A_USER + ADD_A_DEAD_JOB)
    project.manage("makemigrations", "--check", "--dry-run")
    assert "CREATE" not in project.manage("sqlmigrate", "alkstore", "0001")
    assert json.loads(project.manage("dumpdata", "alkstore", "--all")) == []
    project.manage("dumpdata", "--natural-foreign", "--natural-primary", "--output", "all.json")
    project.manage("flush", "--no-input")
    assert "Installed" in project.manage("loaddata", "all.json")
    assert project.shell(STATES) == "['dead']"


@pytest.mark.parametrize("engine", ["sqlite"])
def test_a_project_without_the_admin(project):
    project.configure('INSTALLED_APPS = ["alkstore.django", "shop"]; MIDDLEWARE = TEMPLATES = []; del ROOT_URLCONF')
    project.manage("migrate")
    imported = "import sys; print('django.contrib.admin' in sys.modules)"
    assert project.shell(f"{ADD_A_DEAD_JOB}\n{STATES}\n{imported}") == "['dead']\nFalse"


@pytest.mark.parametrize("engine", ["sqlite"])
def test_the_admin_needs_no_dashboard_extra(project):
    modules = set(project.shell("import sys; print(*sys.modules)").split())
    assert "alkstore.django.admin" in modules
    assert not modules & {"alkstore.dashboard", "starlette", "prometheus_client"}


def test_a_browser_logs_in_requeues_a_dead_job_and_cancels_it(project, page):  # noqa: F811
    project.manage("migrate")
    project.shell(ADD_A_USER + ADD_A_DEAD_JOB)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("response", lambda got: errors.append(got.url) if "/static/" in got.url and got.status >= 400 else None)

    with project.serving("wsgi") as address:
        page.goto(f"{address}/admin/")
        page.get_by_label("Username").fill("ada")
        page.get_by_label("Password:").fill("secret")
        page.get_by_role("button", name="Log in").click()
        page.get_by_role("link", name="Jobs").click()
        page.locator("#changelist-filter").get_by_role("link", name="dead").click()
        page.wait_for_url("**/?state=dead")
        page.locator("#searchbar").fill("order_id=4711")
        page.keyboard.press("Enter")
        page.wait_for_url("**/?q=order_id%3D4711&state=dead")

        page.set_viewport_size({"width": 1400, "height": 800})
        assert page.locator(".results").evaluate("list => list.scrollWidth <= list.clientWidth")
        page.locator("#action-toggle").check()
        expect(page.locator(".action-counter")).to_have_text("1 of 1 selected")
        page.locator("select[name=action]").select_option("requeue")
        page.locator("button[name=index]").click()
        expect(page.locator(".messagelist")).to_have_text("Requeued 1 job.")
        assert project.shell(STATES) == "['pending']"

        page.locator("#searchbar").fill("#1")
        page.keyboard.press("Enter")
        expect(page.locator("#history")).to_contain_text("the mail server is down")
        page.get_by_role("button", name="Cancel").click()
        page.get_by_role("button", name="Yes, cancel it").click()
        expect(page.locator(".messagelist")).to_have_text("Cancelled 1 job.")
        page.close()
    assert project.shell(STATES) == "[]"
    assert errors == []
