"""The released 1.0.0, taken from this repository's history, and processes that run it."""

import io
import json
import os
import select
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.support.waiting import PATIENCE_S

COMMIT = "b839ac6"
REPOSITORY = Path(__file__).parents[2]
# Each line that it reads is a piece of source. It answers with the value of an expression, or with null.
_INTERPRETER = """
import ast, json, sys
answers, sys.stdout = sys.stdout, sys.stderr
for line in sys.stdin:
    source = json.loads(line)
    is_expression = [type(node) for node in ast.parse(source).body] == [ast.Expr]
    print(json.dumps((eval if is_expression else exec)(source)), file=answers, flush=True)
"""


def extract(folder):
    """Returns an environment in which Python imports 1.0.0."""
    archive = subprocess.check_output(["git", "-C", REPOSITORY, "archive", COMMIT, "src"])
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(folder)
    return os.environ | {"PYTHONPATH": str(Path(folder, "src"))}


class ReleasedProcess:
    """Runs source in a process of 1.0.0, where `URL` and `OPTIONS` are the database's and `store` is open."""

    def __init__(self, environment, url, options):
        self._process = subprocess.Popen(
            [sys.executable, "-c", _INTERPRETER], env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self(f"import alkstore; URL, OPTIONS = {url!r}, {options!r}; store = alkstore.open(URL, **OPTIONS)")
        assert self("alkstore.__file__").startswith(environment["PYTHONPATH"])

    def __call__(self, source):
        self._process.stdin.write(json.dumps(source).encode() + b"\n")
        self._process.stdin.flush()
        assert select.select([self._process.stdout], [], [], PATIENCE_S)[0], f"1.0.0 hung in {source}"
        answer = self._process.stdout.readline()
        assert answer, f"1.0.0 failed in {source}"
        return json.loads(answer)

    def close(self):
        with self._process:
            self._process.kill()
