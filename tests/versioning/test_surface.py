import subprocess

import pytest

from tests.support import released
from tests.versioning.surface import SNAPSHOT, describe

# Lines of 1.0.0, and what stands in their place. Each call that 1.0.0 accepted does what it did.
WIDENED = {
    "$ alkstore jobs cancel ids: required": "$ alkstore jobs cancel ids: default 'None'",
    "$ alkstore jobs requeue ids: required": "$ alkstore jobs requeue ids: default 'None'",
    "$ alkstore jobs purge queue: required": "$ alkstore jobs purge queue: default 'None'",
    "$ alkstore jobs purge --state: required": "$ alkstore jobs purge --state: default 'None'",
    # An app that is not given tx= has the default None.
    "alkstore.Task.using(tx=) keyword, default None": "alkstore.Task.using(tx=) keyword, default <the app's>",
}
ADVICE = """
A line that is gone or changed (-) is a class 3 change: a major version and an ADR.
A line that is only added (+) is class 2: a minor version and an ADR. A new argument without a default is class 3.
See docs/adr/0019-versioning.md. Then rewrite the snapshot: python -m tests.versioning.surface
"""


def test_the_public_surface_is_the_snapshot():
    snapshot, current = set(SNAPSHOT.read_text(encoding="utf-8").splitlines()), set(describe())
    changes = sorted([*(f"- {line}" for line in snapshot - current), *(f"+ {line}" for line in current - snapshot)])
    assert not changes, "\n".join([*changes, ADVICE])


@pytest.mark.slow
def test_every_line_of_1_0_is_still_there_or_was_only_widened():
    command = ["git", "-C", released.REPOSITORY, "show", f"{released.COMMIT}:tests/versioning/surface.txt"]
    current = set(describe())
    assert set(subprocess.check_output(command, encoding="utf-8").splitlines()) - current == set(WIDENED)
    assert set(WIDENED.values()) <= current
