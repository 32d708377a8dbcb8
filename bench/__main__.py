"""Runs the plan, and writes the figures into the docs."""

import argparse
import json
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import psycopg

from bench import plan, report
from bench.compare import compare
from bench.workload import SPAWN
from tests.support.postgres import Cluster

RESULTS = Path(__file__).parent / ".results.json"


def measure(trial, admin, cluster):
    with tempfile.TemporaryDirectory() as folder:
        url = str(Path(folder) / "bench.db")
        if trial.engine == "Postgres":
            admin.execute("CREATE DATABASE bench")
            url = cluster.url.rpartition("/")[0] + "/bench"
        try:
            with ProcessPoolExecutor(1, SPAWN) as process:
                return process.submit(trial.run, url).result()
        finally:
            admin.execute("DROP DATABASE IF EXISTS bench WITH (FORCE)")


def main():
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("--only", default="", help="run the trials that match this pattern, and keep the other figures")
    parser.add_argument("--rounds", type=int, default=plan.ROUNDS)
    parser.add_argument("--against", metavar="COMMIT", help="compare with this commit, and leave the docs as they are")
    options = parser.parse_args()
    with Cluster(durable=True) as cluster, psycopg.connect(cluster.url, autocommit=True) as admin:
        run = partial(measure, admin=admin, cluster=cluster)
        if options.against:
            ours = [trial for trial in plan.repeated() if trial.is_ours and re.search(options.only, trial.key)]
            compare(options.against, ours, options.rounds, run)
        else:
            record(options, run, admin.execute("SHOW server_version").fetchone()[0].split()[0])


def record(options, run, server):
    trials = [trial for trial in plan.repeated() * options.rounds + plan.once() if re.search(options.only, trial.key)]
    results = json.loads(RESULTS.read_text()) if options.only and RESULTS.exists() else {}
    results |= {trial.key: [] for trial in trials}
    for trial in trials:
        results[trial.key].append(figure := run(trial))
        print(trial.key, f"{figure:,.2f}" if isinstance(figure, int | float) else figure, flush=True)
        RESULTS.write_text(json.dumps(results))
    is_whole = all(len(results.get(trial.key, ())) >= plan.ROUNDS for trial in plan.repeated())
    if is_whole and all(results.get(trial.key) for trial in plan.once()):
        report.write(results, server)


if __name__ == "__main__":
    main()
