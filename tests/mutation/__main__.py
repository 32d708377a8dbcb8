"""Mutation testing of the domain against its pure tests: `python -m tests.mutation [--survivors] [module ...]`.

Fails if a mutant survives that `explained.toml` does not account for.
"""

import argparse
import ast
import gc
import importlib
import os
import sys
import tomllib
from collections import Counter
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import pytest
from hypothesis import Phase, settings

from alkstore.testing import check_formulas
from alkstore_domain import formulas
from tests.mutation import trial
from tests.mutation.mutants import mutants

# The quickest file first: only its survivors meet the next.
TESTS = {
    "formulas": ["formulas", "boundaries", "pinned_formulas"],
    "cron": ["boundaries", "pinned_formulas"],
    "jobs.transitions": ["transitions"],
    "jobs.options": ["key_options", "options", "envelope"],
    "jobs.claim": ["claim"],
    "jobs.history": ["history"],
    "jobs.cursor": ["cursor"],
    "jobs.envelope": ["envelope", "outcomes"],
    "schedules": ["schedule_decisions"],
    "limits.rate_limit": ["rate_limit"],
    "limits.queue_control": ["queue_control"],
    "limits.concurrency": ["concurrency"],
    "limits.sequences": ["sequences"],
    "limits.fairness": ["fairness"],
    "streams": ["offsets"],
    "locks": ["lock_leases"],
    "worker.outcomes": ["outcomes"],
    "workflows.steps": ["steps"],
    "workflows.waits": ["waits"],
    "worker.fetch_policy": ["surveys", "fetch_policy"],
    "worker.supervision": ["supervision", "recycling"],
    "worker.recycling": ["recycling"],
    "store.schema_version": ["schema_version"],
}
EXPLAINED = tomllib.loads(Path(__file__).with_name("explained.toml").read_text(encoding="utf-8"))
LAST_SURVIVORS = Path(".pytest_cache/mutation")


def warm_up():
    """Whatever is loaded here is not paid for again in each fork."""
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    settings.register_profile("mutation", database=None, derandomize=True, deadline=None, phases=[Phase.generate])
    settings.load_profile("mutation")
    check_formulas(formulas, examples=5)
    with redirect_stdout(StringIO()):
        pytest.main([*trial.PYTEST_OPTIONS, "--collect-only", __file__])
    gc.freeze()


def cpu_limits(module, source, names):
    """The unchanged module must pass by the same route, or every mutant would seem killed."""
    limits = {}
    for path in (f"tests/domain/test_{name}.py" for name in names):
        control = trial.run(module, ast.parse(source), path, 120)
        if not control.passed:
            sys.exit(f"{path} fails with no mutation")
        limits[path] = 0.5 + 3 * control.cpu_seconds
    return limits


def mutate(name, only_survivors):
    module = importlib.import_module(f"alkstore_domain.{name}")
    source = Path(module.__file__).read_text(encoding="utf-8")
    record = LAST_SURVIVORS / name
    wanted = record.read_text(encoding="utf-8").splitlines() if only_survivors and record.exists() else None
    limits, tally, survivors = cpu_limits(module, source, TESTS[name]), Counter(), []
    for mutant in mutants(source):
        if wanted is not None and mutant.change not in wanted:
            continue
        trials = (trial.run(module, mutant.tree, path, limit) for path, limit in limits.items())
        fatal = next((tried for tried in trials if not tried.passed), None)
        tally["mutants"] += 1
        if fatal:
            tally.update(killed=1, timed_out=int(fatal.timed_out))
            continue
        survivors.append(mutant.change)
        if mutant.change not in EXPLAINED.get(name, {}):
            tally["unexplained"] += 1
            print(f"SURVIVED {name}:{mutant.line}: {mutant.change}")
    record.parent.mkdir(parents=True, exist_ok=True)
    record.write_text("\n".join(survivors), encoding="utf-8")
    return tally


def summary(name, tally):
    return (
        f"{name}: {tally['killed']} of {tally['mutants']} killed ({tally['timed_out']} by timeout),"
        f" {tally['unexplained']} unexplained"
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.mutation", description=__doc__)
    parser.add_argument("modules", nargs="*", help=f"any of {', '.join(TESTS)}; all by default")
    parser.add_argument("--survivors", action="store_true", help="try only the mutants that survived the last run")
    options = parser.parse_args()
    if unknown := set(options.modules) - set(TESTS):
        parser.error(f"no such module: {', '.join(sorted(unknown))}")
    warm_up()
    total = Counter()
    for name in options.modules or TESTS:
        tally = mutate(name, options.survivors)
        print(summary(name, tally))
        total += tally
    print(summary("in all", total))
    return 1 if total["unexplained"] else 0


if __name__ == "__main__":
    sys.exit(main())
