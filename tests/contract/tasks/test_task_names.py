"""A task with no `name=` is named after its module, whose name depends on how it was loaded."""

import subprocess
import sys
from textwrap import dedent

import pytest

pytestmark = [pytest.mark.contract(version="1.1.0", adr=20), pytest.mark.parametrize("api", ["sync"])]

JOBS = """
import sys
import alkstore

app = alkstore.App({url!r}, **{options!r})

@app.task
def send() -> str:
    return "sent"

if __name__ == "__main__":
    if sys.argv[1] == "work":
        app.run_worker(burst=True)
    else:
        print(send.enqueue().id)
"""


@pytest.fixture
def python(tmp_path, database, api):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "jobs.py").write_text(JOBS.format(url=str(database.url), options=database.options))
    return lambda *arguments: subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, text=True, timeout=60)


@pytest.mark.parametrize("is_namespace", [False, True], ids=["package", "namespace package"])
def test_a_script_and_its_imported_module_run_each_others_jobs(is_namespace, python, tmp_path, store):
    if not is_namespace:
        (tmp_path / "shop" / "__init__.py").touch()
    from_script = int(python("shop/jobs.py", "enqueue"))
    python("-m", "alkstore", "worker", "shop.jobs:app", "--burst")
    assert store.queue("default").get_job(from_script).result == "sent"

    from_module = int(python("-m", "shop.jobs", "enqueue"))
    python("shop/jobs.py", "work")
    results = (
        f"from shop.jobs import send; print(*(send.handle(n).result(timeout=0) for n in {from_script, from_module}))"
    )
    assert python("-c", results) == "sent sent\n"
    names = [store.queue("default").get_job(job_id).payload["task"] for job_id in (from_script, from_module)]
    assert names == ["jobs.send", "shop.jobs.send"]


def test_doctor_does_not_report_a_scripts_job_as_unknown_to_a_worker_of_the_package(python, database):
    """The worker's one slot is busy with the task that runs `doctor`, so the script's job waits."""
    check = f"""
        import os, subprocess, sys
        from shop.jobs import app

        @app.task(name="examine")
        def examine():
            subprocess.run([sys.executable, "shop/jobs.py", "enqueue"], check=True)
            options = [f"--{{name}}={{value}}" for name, value in {database.options!r}.items()]
            doctor = [sys.executable, "-m", "alkstore", "doctor", *options]
            subprocess.run(doctor, env={{**os.environ, "ALKSTORE_URL": {str(database.url)!r}}})

        examine.enqueue()
        app.run_worker(burst=True, concurrency=1)
    """
    assert "1 live, and nothing waits for one" in python("-c", dedent(check))
