import os

import pytest

SHARDS = 2
STEPS = int(os.environ.get("ALKSTORE_MODEL_STEPS", 5000))


@pytest.mark.timeout(120 + STEPS / 100)
@pytest.mark.parametrize("shard", range(SHARDS))
def test_sqlite_and_postgres_do_what_the_model_does(run_machine, sqlite_database, postgres_database, shard):
    steps = run_machine([sqlite_database, postgres_database], STEPS / SHARDS, first_seed=shard * 10**9)
    assert steps >= STEPS / SHARDS
    print(f"{steps:,} steps")
