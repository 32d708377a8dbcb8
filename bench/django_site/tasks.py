import os
from pathlib import Path

from django.tasks import task

from bench.workload import Tally

_EXPECTED = int(os.environ.get("BENCH_TASKS", 0))
_tally = Tally()


@task
def noop(**_):
    _tally()
    if len(_tally.times) == _EXPECTED:
        Path(os.environ["BENCH_RATE_FILE"]).write_text(str(_tally.rate(_EXPECTED)))
