"""Starts real workers on a test's database, feeds them jobs, and ends them after the test."""

import fcntl
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import alkstore
from tests.faults.worker.journal import Journal
from tests.support.processes import LIFETIME_S
from tests.support.waiting import PATIENCE_S, wait_until

ROOT = Path(__file__).parents[3]
MODULE = "tests.faults.worker.handlers"
# An alarm survives exec, so no worker lingers, even if the test run itself is killed.
WITH_ALARM = f"import os, signal, sys; signal.alarm({LIFETIME_S}); os.execv(sys.argv[1], sys.argv[1:])"
LEASE_S = 1
# For tests in which a lapse would hide what the worker did, or failed to do.
NEVER_LAPSES = {"visibility_timeout_s": 600}
QUEUE_OPTIONS = {"visibility_timeout_s": LEASE_S, "backoff_base_s": 0, "done_retention_s": 3600}


def call(task, **kwargs):
    return {"task": task, "kwargs": kwargs}


class Worker:
    """A process and its children, in a process group of their own."""

    def __init__(self, arguments, setup, log_path):
        self._log_path = log_path
        with log_path.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-S", "-c", WITH_ALARM, sys.executable, *arguments],
                cwd=ROOT,
                env=os.environ | {"WORKER_SETUP": json.dumps(setup), "PYTHONWARNINGS": "error"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        self._killed = False

    @property
    def log(self):
        return self._log_path.read_text()

    @property
    def alive(self):
        return self._process.poll() is None

    def signal(self, number):
        self._process.send_signal(number)

    def signal_all(self, number):
        os.killpg(self._process.pid, number)

    def wait(self):
        return self._process.wait(PATIENCE_S)

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        if not self._killed:
            self._killed = True
            with suppress(ProcessLookupError):
                self.signal_all(signal.SIGKILL)
        self.wait()

    def close(self):
        self.kill()
        print(self.log[-4000:])  # shown if the test fails


class Rig(ExitStack):
    def __init__(self, url, options, folder):
        super().__init__()
        self.journal = Journal(folder)
        self.store = self.enter_context(alkstore.open(url, **options, busy_timeout_s=60))
        self.queue = self.store.queue("default")
        self._url, self._options = url, options
        self._numbers = itertools.count()

    def start(self, *flags, app=f"{MODULE}:app", **setup):
        return self._spawn(["-m", "alkstore", "worker", app, *map(str, flags)], **setup)

    def start_unsupervised(self, grace=30, module=MODULE, **setup):
        """`app.run_worker()`."""
        return self._spawn(["-m", module, str(grace)], **setup)

    def enqueue(self, payload, queue="default", **options):
        return self.enqueue_many([payload], queue, **options)[0]

    def enqueue_many(self, payloads, queue="default", **options):
        return self.store.queue(queue, **QUEUE_OPTIONS | options).enqueue_many(payloads)

    def job(self, job_id):
        return self.queue.get_job(job_id)

    def settled(self, job_id):
        wait_until(lambda: self.job(job_id).state in ("done", "dead"), interval=0.02)
        return self.job(job_id)

    def noted(self, what, key=None, *, count=1):
        wait_until(lambda: len(self.journal.notes(what, key)) >= count, interval=0.02)
        return self.journal.notes(what, key)

    def assert_jobs_are_worked(self):
        assert self.settled(self.enqueue(call("async_echo", key="probe"), **NEVER_LAPSES)).result == "probe"

    def outlast(self, leases):
        """Here the passing of time is the fault itself."""
        time.sleep(leases * LEASE_S)

    def has_ended(self, pid):
        with (self.journal.folder / f"{pid}.alive").open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

    def _spawn(self, arguments, *, url=None, consumer=None, schedule=None, **options):
        folder = self.journal.folder
        setup = {
            "url": url or self._url,
            "options": self._options | options,
            "folder": str(folder),
            "lease_s": LEASE_S,
            "consumer": consumer,
            "schedule": schedule,
        }
        worker = Worker(arguments, setup, folder / f"worker-{next(self._numbers)}.log")
        self.callback(worker.close)
        return worker


def logged(worker, pattern):
    return wait_until(lambda: re.search(pattern, worker.log), interval=0.02)
