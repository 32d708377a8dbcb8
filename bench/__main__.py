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
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"the tables to measure: {', '.join(plan.GROUPS)}")
    parser.add_argument("--only", default="", help="run the trials that match this pattern, and keep the other figures")
    parser.add_argument("--rounds", type=int, help="with fewer than a table needs, the docs keep that table")
    parser.add_argument("--against", metavar="COMMIT", help="compare with this commit, and leave the docs as they are")
    options = parser.parse_args()
    if unknown := set(options.groups) - plan.GROUPS.keys():
        parser.error(f"there is no group {min(unknown)!r}; choose from {', '.join(plan.GROUPS)}")
    names = options.groups or (plan.COMPARED if options.against else plan.GROUPS)

    def chosen(trials):
        return [trial for trial in trials if re.search(options.only, trial.key)]

    with Cluster(durable=True) as cluster, psycopg.connect(cluster.url, autocommit=True) as admin:
        run = partial(measure, admin=admin, cluster=cluster)
        if options.against:
            ours = [trial for name in names for trial in chosen(plan.GROUPS[name].repeated) if trial.is_ours]
            compare(options.against, ours, options.rounds or plan.ROUNDS, run)
            return
        server = admin.execute("SHOW server_version").fetchone()[0].split()[0]
        for name in names:
            group = plan.GROUPS[name]
            trials = chosen([*group.repeated * (options.rounds or group.rounds), *group.once])
            if trials and group.is_in(results := record(trials, run)):
                report.write(name, results, server)


def record(trials, run):
    """Returns all figures: these trials' new ones, and the others' from earlier runs."""
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    results |= {trial.key: [] for trial in trials}
    for trial in trials:
        results[trial.key].append(figure := run(trial))
        print(trial.key, f"{figure:,.2f}" if isinstance(figure, int | float) else figure, flush=True)
        RESULTS.write_text(json.dumps(results))
    return results


if __name__ == "__main__":
    main()
