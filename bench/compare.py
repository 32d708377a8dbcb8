"""This checkout beside another commit of alkstore, in one run."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from unittest import mock

from bench.report import table

ROOT = Path(__file__).parents[1]


@contextmanager
def importing_from(source):
    """New processes import alkstore from this folder. `multiprocessing` reads `sys.path`, and others `$PYTHONPATH`."""
    with mock.patch.object(sys, "path", [str(source), *sys.path]), mock.patch.dict(os.environ, PYTHONPATH=str(source)):
        yield


@contextmanager
def sources_beside(commit):
    """The commit's source folder and this checkout's, both compiled."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        sources = [Path(folder) / "src", ROOT / "src"]
        subprocess.run([sys.executable, "-m", "compileall", "-q", *sources], check=True)
        yield sources


def compare(commit, trials, rounds, measure):
    """Each round measures both, and they swap places. The ratio is the median of the rounds' own ratios."""
    with sources_beside(commit) as sources:
        rows = []
        for trial in trials:
            figures = {source: [] for source in sources}
            for number in range(rounds):
                for source in sources[:: -1 if number % 2 else 1]:
                    with importing_from(source):
                        figures[source].append(measure(trial))
            theirs, ours = figures.values()
            ratio = median(one / other for one, other in zip(ours, theirs, strict=True))
            rows.append((trial.key, f"{median(theirs):,.2f}", f"{median(ours):,.2f}", f"{ratio:.3f}"))
            print(*rows[-1], flush=True)
    print(table(("Trial", commit, "This checkout", "Ratio"), *rows))
