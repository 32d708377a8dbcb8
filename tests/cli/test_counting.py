"""`alkstore stats` stops counting done jobs at a limit, unless a program reads it."""

import pytest

from tests.support.done_jobs import add_done


@pytest.mark.parametrize(
    ("done", "shown", "known"), [(10_000, "10000", 10_000), (10_001, "10000+", None), (10_002, "10000+", None)]
)
def test_done_jobs_past_the_limit(cli, store, database, done, shown, known):
    add_done(database, store, done)
    assert cli.ok("stats").splitlines()[1].split()[5] == shown
    assert cli.ok("stats", "--exact").splitlines()[1].split()[5] == str(done)
    assert cli.json("stats")[0]["done"] == done
    assert cli.json("stats", "--no-exact")[0]["done"] == known
