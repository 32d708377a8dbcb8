import os

import pytest

from alkstore import EnqueueOpts, QueueOpts
from tests.model.moves import DEPENDENT_OPTIONS, ENQUEUE_OPTIONS, QUEUE_OPTIONS

SHARDS = 2
STEPS = int(os.environ.get("ALKSTORE_MODEL_STEPS", 5000))
SEED = int(os.environ.get("ALKSTORE_MODEL_SEED", 0))


@pytest.mark.timeout(120 + STEPS / 100)
@pytest.mark.parametrize("shard", range(SHARDS))
def test_sqlite_and_postgres_do_what_the_model_does(run_machine, sqlite_database, postgres_database, shard):
    """The machine asserts, after each move, that each engine did what the model did."""
    steps = run_machine(
        [sqlite_database, postgres_database], STEPS / SHARDS, first_seed=(SEED * SHARDS + shard) * 10**9
    )
    print(f"{steps:,} steps")


def test_the_machine_tries_every_job_option():
    assert {*ENQUEUE_OPTIONS, *DEPENDENT_OPTIONS} == set(EnqueueOpts.__annotations__)
    assert set().union(*QUEUE_OPTIONS) == set(QueueOpts.__annotations__)
