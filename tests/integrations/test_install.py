"""The package as a user gets it: installed with no extra into a clean environment, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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


def run(*command, cwd):
    # Under a git hook, GIT_DIR and its kin would point git at the checkout.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTHON"))}
    outcome = subprocess.run(command, cwd=cwd, env=inherited, capture_output=True, text=True, timeout=100, check=False)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    return outcome.stdout


def commit_a_copy(repository):
    """The working tree, not HEAD, is what is under test."""
    shutil.copytree(CHECKOUT / "src", repository / "src")
    for path in CHECKOUT.iterdir():
        if path.is_file() and path.name != ".git":
            shutil.copy(path, repository)
    settings = ["user.name=Test", "user.email=test@example.com", "commit.gpgsign=false"]
    git = ["git", *(part for setting in settings for part in ("-c", setting))]
    for arguments in (["init"], ["add", "."], ["commit", "--message=Copy"]):
        run(*git, *arguments, cwd=repository)


def install(requirement, directory):
    venv.create(directory, symlinks=True)
    python = directory / "bin" / "python"
    run(*PIP, "--python", python, "install", "--no-compile", requirement, cwd=directory)
    return python


def install_both_ways(root):
    repository = root / "repository"
    commit_a_copy(repository)
    with ThreadPoolExecutor() as pool:
        from_git = pool.submit(install, f"git+{repository.as_uri()}", root / "from-git")
        run(*PIP, "wheel", "--no-deps", repository, cwd=root)
        [wheel] = root.glob("*.whl")
        pythons = [install(wheel, root / "from-wheel"), from_git.result()]
    shutil.rmtree(repository)
    return pythons


def test_a_wheel_and_a_git_url_both_run_the_readmes_example(tmp_path):
    """One test, because each parallel test process would repeat a shared fixture's installs."""
    readme = (CHECKOUT / "README.md").read_text()
    example = re.search(r"^```python\n(.*?)^```", readme, re.DOTALL | re.MULTILINE)
    assert example, "the README has no Python example"
    packages = {path.name for path in CHECKOUT.glob("src/alkstore*")}

    for python in install_both_ways(tmp_path):
        home = python.parents[1]
        (home / "tasks.py").write_text(example[1])
        run(python, "-W", "error", "tasks.py", cwd=home)
        worked = run(python.with_name("alkstore"), "worker", "tasks:app", "--burst", cwd=home)

        assert worked == "confirming order 42\n"
        assert list(home.glob("*.db")), "the example made no SQLite file"
        assert {path.parent.name for path in home.glob("lib/*/site-packages/alkstore*/py.typed")} == packages
        refusals = run(python, "-c", OPEN_POSTGRES, cwd=home).splitlines()
        assert ["alkstore[postgres]" in refusal for refusal in refusals] == [True, True], refusals


def test_sqlite_loads_no_extra_even_where_they_are_installed(tmp_path):
    loaded = set(run(sys.executable, "-c", USE_SQLITE, cwd=tmp_path).split())

    assert "alkstore" in loaded
    assert not loaded & {"aiosqlite", "django", "psycopg", "psycopg_pool", "pydantic", "rich", "sqlalchemy", "typer"}
