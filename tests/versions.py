"""Runs the contract suite on other versions of Python, Postgres and SQLite.

micromamba installs them from conda-forge, into `.venv/versions`. Other arguments go to pytest, in place of the suite.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
# For each Python, the Postgres and the SQLite that run with it. None is the newest.
VERSIONS = {"3.11": ("13", "3.35"), "3.12": ("14", "3.38"), "3.13": ("17", None), "3.14": ("18", None)}


def create(prefix, *packages):
    subprocess.run(
        ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge", "-p", prefix, *packages], check=True
    )


def install(python):
    """Returns the environment variables with which `python` and `pg_config` are the ones wanted."""
    postgres, sqlite = VERSIONS[python]
    home = ROOT / ".venv" / "versions" / python
    programs, old_sqlite, venv = home / "programs", home / "sqlite", home / "venv"
    if not (ready := home / "ready").exists():
        shutil.rmtree(home, ignore_errors=True)
        create(programs, f"python={python}")
        # Old builds of Postgres need libraries that new builds of Python refuse.
        create(home / "postgres", f"postgresql={postgres}")
        if sqlite:
            create(old_sqlite, f"sqlite={sqlite}", "--no-deps")
        subprocess.run([programs / "bin" / "python", "-m", "venv", venv], check=True)
        subprocess.run(
            [venv / "bin" / "pip", "install", "-q", "--disable-pip-version-check", "-e", ".[dev]"], check=True
        )
        ready.touch()
    variables = {
        "CI": "true",
        "PATH": os.pathsep.join([str(venv / "bin"), str(home / "postgres" / "bin"), os.environ["PATH"]]),
    }
    if sqlite:
        # Python links to sqlite3_serialize, which 3.35 lacks. The second library supplies only what the first does not.
        variables["LD_PRELOAD"] = " ".join(str(each / "lib" / "libsqlite3.so.0") for each in (old_sqlite, programs))
    return {name: value for name, value in os.environ.items() if name != "ALKSTORE_TEST_POSTGRES"} | variables


def passes(python, arguments):
    environment = install(python)
    ask_sqlite = "import sqlite3; print('SQLite', sqlite3.sqlite_version)"
    questions = (["python", "--version"], ["pg_config", "--version"], ["python", "-c", ask_sqlite])
    found = [subprocess.check_output(question, env=environment, text=True).strip() for question in questions]
    print(*found, sep=", ", flush=True)
    for answer, wanted in zip(found, (python, *VERSIONS[python]), strict=True):
        if wanted and f" {wanted}." not in answer:
            sys.exit(f"wanted version {wanted}, and found {answer}")
    return (
        subprocess.run(["python", "-m", "pytest", "-q", "-n3", *arguments], env=environment, check=False).returncode
        == 0
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.versions", description=__doc__)
    parser.add_argument("--python", action="append", choices=VERSIONS, help="all of them by default")
    options, arguments = parser.parse_known_args()
    if not shutil.which("micromamba"):
        parser.error("micromamba is not on the PATH")
    failed = [python for python in options.python or VERSIONS if not passes(python, arguments or ["tests/contract"])]
    return f"failed on Python {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
