"""The examples run as a user would run them."""

import subprocess
import sys
from pathlib import Path

import pytest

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

OUTPUTS = {
    "orders.py": ORDERS_OUTPUT,
    "streams.py": """\
added 10, total 10
crashed while adding 20; events behind: 2
added 20, total 30
added 30, total 60
events trimmed: 3
""",
    "notifications.py": """\
cached: {'coffee': 3, 'tea': 2}
changed: tea
cached: {'coffee': 3}
""",
    "locks.py": """\
three processes each counted ten: 30
the next holder has a higher fence: True
the stale holder can renew: False
""",
    "outbox.py": """\
attempt 1: {'order': 2} refused
attempt 2: {'order': 2} delivered
messages left: 0
""",
    "schedules.py": """\
Winter time: 1 fired
  sales report for 2001-03-24 05:00 UTC
Summer time: 1 fired
  sales report for 2001-03-25 04:00 UTC
After five days with no scheduler: 2 fired
  sales report for 2001-03-29 04:00 UTC
  sales report for 2001-03-30 04:00 UTC
""",
    "workflows.py": """\
The manager approves.
  reserved the flight
  reserved the hotel
  asked the manager to approve 730
  waiting for: approval
  booked
  recorded: reserve, reserved, ask, approval

The manager is away.
  reserved the flight
  reserved the car
  asked the manager to approve 515
  released the car
  released the flight
  called off: no answer in three days
  recorded: reserve, reserved, ask, approval, release car, release flight

One booking fails.
  reserved the hotel
  released the hotel
  called off: no yacht is available
  recorded: reserve, reserved, release hotel
""",
}


def run_example(name, *arguments, cwd):
    command = [sys.executable, "-W", "error", EXAMPLES / name, *arguments]
    outcome = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=PATIENCE_S, check=False)
    assert (outcome.returncode, outcome.stderr) == (0, "")
    return outcome.stdout


@pytest.mark.parametrize("name", OUTPUTS)
def test_on_a_temporary_sqlite_file(name, tmp_path):
    assert run_example(name, cwd=tmp_path) == OUTPUTS[name]
    assert list(tmp_path.iterdir()) == []


def test_on_postgres(own_cluster, tmp_path):
    # Those that make a table run twice, to show that they clean up.
    for name in [*OUTPUTS, "orders.py", "streams.py"]:
        assert run_example(name, own_cluster.url, cwd=tmp_path) == OUTPUTS[name]
