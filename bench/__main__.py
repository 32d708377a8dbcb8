"""Runs the plan, and writes the figures into the docs."""

import argparse
import json
import re
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psycopg

from bench import plan, report
from bench.compare import compare
from bench.redis_server import redis_server
from bench.workload import SPAWN
from tests.support.postgres import Cluster

RESULTS = Path(__file__).parent / ".results.json"


def measure(trial, admin, cluster):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        url = str(Path(folder) / "bench.db")
        if trial.engine == "Postgres":
            admin.execute("CREATE DATABASE bench")
            url = cluster.url.rpartition("/")[0] + "/bench"
        elif trial.engine == "Redis":
            url = stack.enter_context(redis_server())
        try:
            with ProcessPoolExecutor(1, SPAWN) as process:
                return process.submit(trial.run, url).result()
        finally:
            admin.execute("DROP DATABASE IF EXISTS bench WITH (FORCE)")


def main():
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"the tables to measure: {', '.join(plan.GROUPS)}")
    parser.add_argument("--only", default="", help="run the trials and ratios whose names match, and keep the others")
    parser.add_argument("--list", action="store_true", help="print the names that --only matches, and run nothing")
    parser.add_argument("--rounds", type=int, help="with fewer than a table needs, the docs keep that table")
    parser.add_argument("--against", metavar="COMMIT", help="compare with this commit, and leave the docs as they are")
    options = parser.parse_args()
    if unknown := set(options.groups) - plan.GROUPS.keys():
        parser.error(f"there is no group {min(unknown)!r}; choose from {', '.join(plan.GROUPS)}")
    names = options.groups or (plan.COMPARED if options.against else plan.GROUPS)

    ratios = {name: sides for name, sides in plan.RATIOS.items() if re.search(options.only, name)}
    sides = [side for pair in ratios.values() for side in pair]

    def chosen(trials):
        return [trial for trial in trials if trial in sides or re.search(options.only, trial.key)]

    everything = chosen(trial for name in names for trial in (*plan.GROUPS[name].repeated, *plan.GROUPS[name].once))
    if not everything:
        parser.error(f"nothing matches {options.only!r}; see --list")
    if options.list:
        print(*(trial.key for trial in everything), sep="\n")
        print(*(name for name, pair in ratios.items() if all(side in everything for side in pair)), sep="\n")
        return
    if any(trial.engine == "Redis" for trial in everything) and not (options.against or shutil.which("redis-server")):
        parser.error("the celery group needs redis-server on the PATH")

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
            if not trials:
                continue
            report.print_ratios(trials, results := record(trials, run))
            if group.is_in(results):
                report.write(name, results, server)


def record(trials, run):
    """Returns all figures: these trials' new ones, and the others' from earlier runs."""
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    results |= {trial.key: [] for trial in trials}
    for trial in trials:
        began = time.monotonic()
        results[trial.key].append(figure := run(trial))
        shown = f"{figure:,.2f}" if isinstance(figure, int | float) else figure
        print(f"{trial.key}: {shown} (took {time.monotonic() - began:.0f} s)", flush=True)
        RESULTS.write_text(json.dumps(results))
    return results


if __name__ == "__main__":
    main()
