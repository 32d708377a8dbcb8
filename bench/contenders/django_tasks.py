"""Two backends of `django.tasks`, in one project."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import django
from django.core.management import call_command
from django.db import transaction

from bench.workload import DRAINED, PAYLOAD, SINGLES, Stopwatch

# Each worker's command, and how many tasks it drains.
WORKERS = {
    "alkstore": (("alkstore", "worker", "--burst"), DRAINED // 4),
    "django-tasks-db": (("db_worker", "--batch"), DRAINED // 20),
}


def set_up(url, library):
    os.environ |= {"DJANGO_SETTINGS_MODULE": "bench.django_site.settings", "BENCH_URL": url, "BENCH_LIBRARY": library}
    django.setup()
    call_command("migrate", verbosity=0)
    from bench.django_site.tasks import noop

    return noop


def enqueue_one(url, library):
    noop = set_up(url, library)
    noop.enqueue(**PAYLOAD)  # it connects
    with Stopwatch(SINGLES // 3) as watch:
        for _ in range(SINGLES // 3):
            noop.enqueue(**PAYLOAD)
    return watch.rate


def drain(url, library):
    noop, (command, count) = set_up(url, library), WORKERS[library]
    with transaction.atomic():
        results = [noop.enqueue(**PAYLOAD) for _ in range(count)]
    with tempfile.NamedTemporaryFile("r") as rate:
        subprocess.run(
            [sys.executable, "-m", "django", *command],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"BENCH_TASKS": str(count), "BENCH_RATE_FILE": rate.name},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=True,
        )
        assert all(noop.get_result(result.id).status == "SUCCESSFUL" for result in results[::50])
        return float(rate.read())
