"""The examples run as a user would run them."""

import subprocess
import sys
from pathlib import Path

from tests.support.waiting import PATIENCE_S

EXAMPLES = Path(__file__).parents[2] / "examples"

ORDERS_OUTPUT = """\
An order and its job commit together, and a second process wakes to work it.
  worker | order 1, attempt 1: sent to ada@example.com
  shop   | result: sent to ada@example.com

A rollback leaves neither.
  shop   | order 2 rolled back: card declined
  shop   | orders: [1]
  shop   | jobs for orders: [1]

A job that fails is retried.
  worker | order 3, attempt 1: mail server busy
  worker | order 3, attempt 2: sent to bob@example.com
  shop   | result: sent to bob@example.com

A job that keeps failing becomes a dead letter.
  worker | order 4, attempt 1: no such domain
  worker | order 4, attempt 2: no such domain
  worker | order 4, attempt 3: no such domain
  shop   | dead after 3 attempts: no such domain
"""


def run_example(name, *arguments, cwd):
    command = [sys.executable, "-W", "error", EXAMPLES / name, *arguments]
    outcome = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
    assert (outcome.returncode, outcome.stderr) == (0, "")
    return outcome.stdout


def test_orders_on_a_temporary_sqlite_file(tmp_path):
    assert run_example("orders.py", cwd=tmp_path) == ORDERS_OUTPUT
    assert list(tmp_path.iterdir()) == []


def test_orders_on_postgres_twice_over(own_cluster, tmp_path):
    for _ in range(2):
        assert run_example("orders.py", own_cluster.url, cwd=tmp_path) == ORDERS_OUTPUT
