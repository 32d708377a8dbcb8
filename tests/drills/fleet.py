"""The producers and workers of a drill, each a process of 1.0.0 or of this version."""

import itertools
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import alkstore
from tests.chaos.journal import Journal
from tests.drills.checker import History
from tests.support.released import REPOSITORY
from tests.support.waiting import PATIENCE_S, wait_until

SEED = int(os.environ.get("DRILL_SEED", "1729"))
CURRENT = os.environ | {"PYTHONPATH": str(Path(alkstore.__file__).parents[1])}
SIGN_OF_WORK = {"producer": "promised", "worker": "started"}


class Member(NamedTuple):
    name: str
    role: str
    process: subprocess.Popen
    log: Path


class Fleet(ExitStack):
    """Kills the processes that outlive its `with` block."""

    def __init__(self, database, folder):
        super().__init__()
        self.members = []
        self.journal = self.enter_context(Journal(folder / "journal"))
        self._database, self._folder, self._lives = database, folder, itertools.count(1)

    def start(self, role, environment=CURRENT, *, new_features=False):
        life = next(self._lives)
        name = f"{role}-{life}"
        spec = {
            "role": role,
            "name": name,
            "life": life,
            "seed": SEED,
            "new_features": new_features,
            "source": environment["PYTHONPATH"],
            "url": self._database.url,
            "options": self._database.options,
            "journal": str(self.journal.path),
        }
        command, log = [sys.executable, "-m", "tests.drills.load", json.dumps(spec)], self._folder / f"{name}.log"
        with log.open("w") as stderr:
            process = self.enter_context(subprocess.Popen(command, cwd=REPOSITORY, env=environment, stderr=stderr))
        self.callback(process.kill)
        self.members.append(member := Member(name, role, process, log))
        return member

    def having(self, role):
        return [member for member in self.members if member.role == role]

    def stop(self, member, *, kill=False):
        self._check_alive()
        self.members.remove(member)
        member.process.kill() if kill else member.process.terminate()
        assert member.process.wait(PATIENCE_S) == 0 or kill, member.log.read_text()[-4000:]

    def wait_for(self, condition, what):
        def met():
            self._check_alive()
            return condition()

        try:
            wait_until(met, PATIENCE_S, interval=0.02)
        except AssertionError as error:
            logs = "".join(f"\n--- {member.name}\n{member.log.read_text()[-1500:]}" for member in self.members)
            raise AssertionError(f"while waiting for {what}: {error}{logs}") from None

    def wait_until_each_has_worked(self, role=None):
        """An idle process would otherwise hide behind another in the same role."""
        tally = self.journal.tally
        keys = [(member.name, SIGN_OF_WORK[member.role]) for member in self.members if role in (None, member.role)]
        for key, before in [(key, tally[key]) for key in keys]:
            self.wait_for(lambda key=key, before=before: tally[key] > before, key)

    def wait_for_effect(self, kind):
        applied = self.journal.entries["applied"]
        before = len(applied)
        self.wait_for(lambda: any(entry[0] == kind for entry in applied[before:]), f"an effect of {kind}")

    def finish(self):
        """Stops the producers, gives the workers time to clear the backlog, and returns the history."""
        for producer in self.having("producer"):
            self.stop(producer)
        with alkstore.open(self._database.url, **self._database.options) as store:
            queue, stream = store.queue("default"), store.stream("orders")
            deadline = time.monotonic() + PATIENCE_S
            while (queue.jobs() or stream.get_offset("totals") < stream.head()) and time.monotonic() < deadline:
                time.sleep(0.1)
            for worker in self.having("worker"):
                self.stop(worker)
            entries = self.journal.entries
            return History(
                promised=entries["promised"],
                applied=entries["applied"],
                published=entries["published"],
                steps=entries["step"],
                effects=self._database.execute("SELECT kind, subject FROM effects"),
                stream=[(event.offset, event.payload) for event in stream.subscribe(timeout=0)],
                unfinished=queue.jobs(),
            )

    def _check_alive(self):
        for member in self.members:
            assert member.process.poll() is None, f"{member.name} ended by itself\n{member.log.read_text()[-4000:]}"
