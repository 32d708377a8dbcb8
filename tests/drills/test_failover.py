"""The primary crashes under load, and its standby is promoted. `make failover` runs it at length."""

import os
import random
import time

import pytest

from tests.drills.checker import violations
from tests.drills.fleet import SEED, Fleet

FAILOVERS = int(os.environ.get("DRILL_FAILOVERS", "2"))
RESUME_WITHIN_S = 15

pytestmark = pytest.mark.slow


@pytest.mark.timeout(120 + 30 * FAILOVERS)
def test_nothing_acknowledged_is_lost_with_a_synchronous_standby(pair, replicated, tmp_path):
    chance, pauses = random.Random(SEED), []
    with Fleet(replicated, tmp_path) as fleet:
        for role in ("producer", "producer", "worker", "worker"):
            fleet.start(role, new_features=True)
        for _ in range(FAILOVERS):
            pair.add_standby()
            fleet.wait_until_each_has_worked()
            fleet.wait_for_effect("close")
            time.sleep(chance.uniform(0, 0.5))
            with pair.crashing():
                fleet.wait_for(pair.waiting_commits, "a commit that the standby lacks")
                time.sleep(chance.choice([0, 0.1, 0.5]))
            crashed_at = time.monotonic()
            time.sleep(chance.choice([0, 0, 1]))  # so that some processes reach the standby before its promotion
            pair.promote()
            fleet.wait_until_each_has_worked("worker")
            pauses.append(time.monotonic() - crashed_at)
        fleet.wait_until_each_has_worked()
        history = fleet.finish()

    print(f"seed {SEED}: {len(history.effects)} effects; workers resumed in {[round(pause, 1) for pause in pauses]} s")
    assert violations(history) == {}
    assert max(pauses) < RESUME_WITHIN_S


def test_an_asynchronous_standby_loses_acknowledged_work(pair, replicated, tmp_path):
    """This shows that the test above can fail."""
    with Fleet(replicated, tmp_path) as fleet:
        fleet.start("producer")
        fleet.start("worker")
        pair.add_standby(synchronous=False)
        fleet.wait_until_each_has_worked()
        with pair.crashing():
            before = fleet.journal.count("published")
            fleet.wait_for(lambda: fleet.journal.count("published") > before + 2, "events that the standby lacks")
        pair.promote()
        fleet.wait_until_each_has_worked()
        assert {"lost effect", "lost event"} <= violations(fleet.finish()).keys()
