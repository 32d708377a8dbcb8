"""The package as a user gets it: installed into a clean environment, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import httpx
import pytest

CHECKOUT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]

OPEN_POSTGRES = """
import asyncio, importlib.util, alkstore

assert importlib.util.find_spec("psycopg") is None
for open_store in (alkstore.open, lambda url: asyncio.run(alkstore.aopen(url))):
    try:
        open_store("postgresql://127.0.0.1/app")
    except alkstore.AlkstoreError as error:
        print(error)
"""

USE_SQLITE = """
import sys, alkstore

alkstore.open("app.db").close()
print(*{name.partition(".")[0] for name in sys.modules})
"""


# Under a git hook, GIT_DIR and its kin would point git at the checkout.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTHON"))}


def run(*command, cwd):
    outcome = subprocess.run(
        command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, timeout=100, check=False
    )
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    return outcome.stdout


def commit_a_copy(repository):
    """The working tree, not HEAD, is what is under test."""
    shutil.copytree(CHECKOUT / "src", repository / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for path in CHECKOUT.iterdir():
        if path.is_file() and path.name != ".git":
            shutil.copy(path, repository)
    settings = ["user.name=Test", "user.email=test@example.com", "commit.gpgsign=false"]
    git = ["git", *(part for setting in settings for part in ("-c", setting))]
    for arguments in (["init"], ["add", "."], ["commit", "--message=Copy"]):
        run(*git, *arguments, cwd=repository)


def install(way, extras, root):
    """Returns the new environment's folder. What it was installed from is gone."""
    commit_a_copy(repository := root / "repository")
    if way == "git":
        source = f"git+file://localhost{repository}"  # an old pip refuses a URL with no host
    else:
        run(sys.executable, "-m", "hatchling", "build", f"--target={way}", cwd=repository)
        (source,) = (built.as_uri() for built in repository.glob("dist/*"))
    venv.create(home := root / "home", symlinks=True)
    run(*PIP, "--python", home / "bin" / "python", "install", "--no-compile", f"alkstore{extras} @ {source}", cwd=root)
    shutil.rmtree(repository)
    return home


def run_the_readmes_example(home):
    example = re.search(r"^```python\n(.*?)^```", (CHECKOUT / "README.md").read_text(), re.DOTALL | re.MULTILINE)
    (home / "tasks.py").write_text(example[1])
    run("bin/python", "-W", "error", "tasks.py", cwd=home)
    assert run("bin/alkstore", "worker", "tasks:app", "--burst", cwd=home) == "confirming order 42\n"


@pytest.mark.parametrize("way", ["wheel", "sdist", "git"])
def test_each_way_to_install_runs_the_readmes_example_the_worker_and_the_dashboard(way, tmp_path):
    home = install(way, "[dashboard]", tmp_path)
    run_the_readmes_example(home)

    typed = {path.parent.name for path in home.glob("lib/*/site-packages/alkstore*/py.typed")}
    assert typed == {path.name for path in CHECKOUT.glob("src/alkstore*")}
    command = ["bin/alkstore", "dashboard", "--url=app.db", "--port=0"]
    with subprocess.Popen(command, cwd=home, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as dashboard:
        try:
            with httpx.Client(base_url=dashboard.stdout.readline().split()[-1], timeout=30, trust_env=False) as client:
                assert "tasks.confirm" in client.get("/job?id=1").text
                assert client.get("/static/dashboard.css").status_code == 200
        finally:
            dashboard.kill()


def test_with_no_extra_sqlite_works_and_postgres_says_what_to_install(tmp_path):
    home = install("wheel", "", tmp_path)
    run_the_readmes_example(home)

    refusals = run("bin/python", "-c", OPEN_POSTGRES, cwd=home).splitlines()
    assert ["alkstore[postgres]" in refusal for refusal in refusals] == [True, True], refusals


def test_sqlite_loads_no_extra_even_where_they_are_installed(tmp_path):
    loaded = set(run(sys.executable, "-c", USE_SQLITE, cwd=tmp_path).split())

    assert "alkstore" in loaded
    assert not loaded & {"aiosqlite", "django", "psycopg", "psycopg_pool", "pydantic", "rich", "sqlalchemy", "typer"}
