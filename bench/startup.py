"""How long a new process takes to get going, in this checkout and at another commit."""

import os
import subprocess
import sys
import time

from bench.compare import sources_beside

# Each runs in a new process, with the path of a SQLite file as its argument.
_IMPORT = "import time; began = time.perf_counter(); import alkstore; print(time.perf_counter() - began)"
_OPEN = "import alkstore, sys; alkstore.open(sys.argv[1]).queue('q').enqueue({'user': 1})"
_APP = """
import alkstore, sys

@alkstore.App(sys.argv[1]).task(name="greet")
def greet(user: int): ...

greet.enqueue(1)
"""


def _run(source, *arguments):
    return subprocess.check_output([sys.executable, *arguments], env={**os.environ, "PYTHONPATH": str(source)})


def _seconds(step, source, path):
    if step == "import":
        return float(_run(source, "-c", _IMPORT))
    began = time.monotonic()
    if step == "command":
        _run(source, "-m", "alkstore", "stats", "--url", path)
        return time.monotonic() - began
    code = {"open": _OPEN, "app": _APP}[step]
    return float(_run(source, "-c", f"{code}\nimport time; print(time.monotonic())", path)) - began


def milliseconds(url, step, commit, rounds):
    """A pair for each round: this checkout's time, and the commit's. Each has a file of its own, which exists."""
    with sources_beside(commit) as (theirs, ours):
        sides = [(ours, f"{url}.ours"), (theirs, f"{url}.theirs")]
        for side in sides:
            _seconds("open", *side)
        return [[_seconds(step, *side) * 1000 for side in sides] for _ in range(rounds)]
