"""1.1 replaces the real 1.0.0 under load, by the steps of docs/upgrading.md. `make upgrade` runs it at length."""

import os
import random
import subprocess
import sys
import time

import pytest

from tests.drills import load
from tests.drills.checker import violations
from tests.drills.fleet import CURRENT, SEED, Fleet
from tests.support import released

ROUNDS = int(os.environ.get("DRILL_UPGRADES", "1"))

pytestmark = pytest.mark.slow


@pytest.mark.timeout(240)
@pytest.mark.parametrize("round_", range(ROUNDS))
def test_nothing_is_lost_or_stuck_in_an_upgrade_and_a_rollback(database, tmp_path, round_):
    chance, old = random.Random(f"{SEED} {round_}"), released.extract(tmp_path / "released")

    def migrate(environment):
        place = ["--url", database.url, *(f"--{name}={value}" for name, value in database.options.items())]
        subprocess.run([sys.executable, "-m", "alkstore", "migrate", *place], env=environment, check=True, timeout=60)

    def revision():
        return database.execute(f"SELECT revision FROM {database.table('meta')}")[0][0]

    def replace_each(role, environment):
        for member in fleet.having(role):
            time.sleep(chance.uniform(0, 0.3))
            fleet.start(role, environment)
            fleet.stop(member, kill=chance.random() < 0.3)
            fleet.wait_until_each_has_worked()

    def new_features_are_in_use():
        return database.execute(
            f"SELECT 1 FROM {database.table('jobs')}"
            " WHERE task LIKE '%fulfil' OR sequence_key IS NOT NULL OR fair_key IS NOT NULL"
        )

    migrate(old)
    database.execute(load.TABLE)
    with Fleet(database, tmp_path) as fleet:
        for role in ("producer", "producer", "worker", "worker"):
            fleet.start(role, old)
        fleet.wait_until_each_has_worked()
        assert revision() == 1
        if round_ % 2 == 0:  # otherwise the first new worker migrates
            migrate(CURRENT)
            fleet.wait_until_each_has_worked()
        replace_each("worker", CURRENT)
        assert revision() == 2
        replace_each("producer", CURRENT)

        early_adopter = fleet.start("producer", new_features=True)
        fleet.wait_for_effect("close")
        fleet.stop(early_adopter)
        fleet.wait_for(lambda: not new_features_are_in_use(), "the jobs that depend on 1.1")

        replace_each("worker", old)
        fleet.wait_for_effect("project")
        history = fleet.finish()

    print(f"{database.engine}, seed {SEED}, round {round_}: {len(history.effects)} effects")
    assert violations(history) == {}
    assert fleet.journal.entries["error"] == []
