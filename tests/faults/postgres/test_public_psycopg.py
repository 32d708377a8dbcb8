"""Without psycopg's undocumented modules, a store works through its public API."""

import os
import subprocess
import sys

from tests.faults.worker.rig import ROOT

SAMPLE = [
    "tests/contract/test_store_transactions.py",
    "tests/contract/test_settling.py",
    "tests/contract/test_notifications.py",
    "tests/faults/postgres/test_network.py",
]


def test_a_sample_of_the_suite_passes(database, cluster):
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "tests.support.public_psycopg", "-k", "not sqlite", *SAMPLE]
    environment = os.environ | {"ALKSTORE_TEST_POSTGRES": cluster.url}
    outcome = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert outcome.returncode == 0, outcome.stdout[-4000:] + outcome.stderr


def test_the_faster_connections_are_used_where_they_can_be(open_store):
    store = open_store(pool_size=1)
    store.queue("emails").enqueue("work")
    with store.transaction() as tx:
        assert tx.execute("SELECT 1 FROM pg_prepared_statements WHERE name LIKE 'alkstore%'")
