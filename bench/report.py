"""From the figures to the tables and the chart of docs/performance.md."""

import os
import platform
import re
import sqlite3
import subprocess
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median

from bench import plan

DOCS = Path(__file__).parents[1] / "docs"
LIBRARIES = (
    "celery",
    "dbos",
    "django",
    "django-tasks-db",
    "huey",
    "litequeue",
    "pgqueuer",
    "procrastinate",
    "psycopg",
    "asyncpg",
    "uvloop",
)


def write(group, results, server):
    """Rewrites this group's table, and the description of the machine."""

    def figure(trial):
        return median(results[trial.key])

    tables = {
        "peers": partial(peers, figure),
        "celery": partial(celery, figure),
        "scale": partial(scale, results, figure),
        "keys": partial(keys, results),
        "workflows": partial(workflows, results, figure),
        "django": partial(django, figure),
        "alone": partial(alone, figure),
        "startup": partial(startup, results),
        "churn": partial(churn, results),
    }
    sections = {"machine": machine(server), group: tables[group]()}
    page = (DOCS / "performance.md").read_text()
    for name, text in sections.items():
        before, rest = page.split(start := f"<!-- {name} -->\n")
        page = f"{before}{start}{text}\n{rest[rest.index('<!-- end -->') :]}"
    (DOCS / "performance.md").write_text(page)
    if group == "peers":
        chart(figure)
    print("\n\n".join(sections.values()))


def print_ratios(trials, results):
    """Each ratio of which both sides are among these trials."""
    for name, sides in plan.RATIOS.items():
        if all(side in trials for side in sides):
            one, other = (median(results[side.key]) for side in sides)
            print(f"{name}: {one:,.2f} / {other:,.2f} = {one / other:.3g}")


def table(*rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))


def machine(server):
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, {platform.system()}."
        f" Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, Postgres {server}.\n"
        + ", ".join(f"{library} {version(library)}" for library in LIBRARIES)
        + "."
    )


def peers(figure):
    rows = []
    for race in plan.RACES:
        show = ("{:,.2f} ms" if race.is_latency else "{:,.0f}/s").format
        ours, *theirs = (figure(race.trial(library)) for library in ("alkstore", *race.rivals))
        ratio = ours / theirs[0]
        rivals = "; ".join(f"{name} {show(value)}" for name, value in zip(race.rivals, theirs, strict=True))
        rows.append((f"{race.engine}: {race.work}", show(ours), rivals, f"{ratio:.3g}"))
    return table(("Work", "alkstore", "Peers", "Ratio to the first"), *rows)


def celery(figure):
    rows = []
    for work, function in plan.AT_DEFAULTS.items():
        show = ("{:,.2f} ms" if function == "latency" else "{:,.0f}/s").format
        *ours, theirs = map(figure, plan.at_defaults(function))
        for engine, value in zip(plan.ENGINES, ours, strict=True):
            rows.append((f"{engine}: {work}", show(value), show(theirs), f"{value / theirs:.3g}"))
    redis = re.search(r"v=(\S+)", subprocess.check_output(["redis-server", "--version"], text=True))[1]
    return table(("Work", "alkstore", f"Celery with Redis {redis}", "Ratio"), *rows)


def scale(results, figure):
    rows = []
    for crowd in plan.CROWDS:
        ratios = [median(results[plan.behind(engine, crowd).key][0]) for engine in plan.ENGINES]
        work = f"Claim + ack behind {crowd[1]:,} {crowd[0]} jobs, to the same with 1,000"
        rows.append((work, *(f"{ratio:.2f}" for ratio in ratios)))
    rows += _behind_done(results)
    ratio = figure(plan.PRODUCERS[0]) / figure(plan.PRODUCERS[1])
    rows.append(("16 producers, to the same with `wake_workers=False`", "", f"{ratio:.2f}"))
    for option, ratios in results[plan.OLD_SNAPSHOT.key][0].items():
        work = f"Claim + ack after {plan.OLD_SNAPSHOT.arguments[0]:,} jobs under an old snapshot, to none: `{option}`"
        rows.append((work, "", f"{median(ratios):.2f}"))
    queues = [results[plan.many_queues(engine).key][0] for engine in plan.ENGINES]
    rows += [(work, *(f"{median(each[work]):.2f}" for each in queues)) for work in queues[0]]
    for work, key in (("An idle worker, % of a core", "idle %"), ("A worker's memory, MB", "MB")):
        values = [results[plan.footprint(engine).key][0][key] for engine in plan.ENGINES]
        rows.append((work, *(f"{value:.2g}" for value in values)))
    return table(("Work", *plan.ENGINES), *rows)


def _behind_done(results):
    figures = [results[plan.behind_done(engine).key][0] for engine in plan.ENGINES]
    work = f"Claim + ack behind {plan.DONE:,} done jobs, to the same with 1,000"
    yield (work, *(f"{median(each['claims']):.2f}" for each in figures))
    for work, key in (
        ("The counts of `alkstore stats`", "stats"),
        ("The exact counts of `store.queues()`", "exact stats"),
        ("The dashboard's page of pending jobs", "pending"),
        ("The dashboard's page of processing jobs", "processing"),
    ):
        yield (f"{work}, behind those done jobs", *(f"{each[key]:.3f} s" for each in figures))


def churn(results):
    minutes = results[plan.CHURN.key][0]
    return f"Under steady churn on Postgres, the fifth minute's rate is {minutes[-1] / minutes[0]:.2f} of the first's."


def keys(results):
    rows = []
    for work, each in plan.KEYS.items():
        turns = [ratios for engine in plan.ENGINES for ratios in results[plan.keyed(engine, each).key][0]]
        rows.append((work, *(f"{median(ratios):.2f}" for ratios in turns)))
    return table(("Jobs", *(f"{engine}, by {by}" for engine in plan.ENGINES for by in plan.CLAIM_SIZES)), *rows)


def workflows(results, figure):
    races = []
    for engine in plan.ENGINES:
        for race in plan.WORKFLOW_RACES:
            show = ("{:,.2f} ms" if race.is_latency else "{:,.0f}/s").format
            ours, theirs = map(figure, race.trials(engine))
            target = f"{'at most' if race.is_latency else 'at least'} {race.target}"
            races.append((f"{engine}: {race.work}", show(ours), show(theirs), f"{ours / theirs:.3g}", target))
    steps = [median(results[plan.steps_to_enqueues(engine).key][0]) for engine in plan.ENGINES]
    asleep = [results[plan.sleeping(engine).key][0] for engine in plan.ENGINES]
    runs = f"{plan.SLEEPING:,} sleeping runs"
    own = table(
        ("Work", *plan.ENGINES, "Target"),
        ("Steps in one workflow, to single enqueues", *(f"{ratio:.2f}" for ratio in steps), "at least 0.7"),
        (f"Threads that {runs} add", *(str(each["threads"]) for each in asleep), "0"),
        (f"Memory that {runs} add, MB", *(f"{each['MB']:.1f}" for each in asleep), "under 10"),
        (
            f"Claim + ack beside {runs}, to the same with none",
            *(f"{median(each['claims']):.2f}" for each in asleep),
            "at least 0.7",
        ),
    )
    return table(("Work", "alkstore", "DBOS", "Ratio", "Target"), *races) + f"\n\n{own}"


def django(figure):
    rows = []
    for engine in plan.ENGINES:
        for work, function in plan.DJANGO_RACES.items():
            ours, theirs = map(figure, plan.django_race(engine, function))
            target = "at least 10" if function == "drain" else ""
            rows.append((f"{engine}: {work}", f"{ours:,.0f}/s", f"{theirs:,.0f}/s", f"{ours / theirs:.3g}", target))
    return table(("Work", "alkstore", "django-tasks-db", "Ratio", "Target"), *rows)


def alone(figure):
    rows = [
        (work, *(f"{figure(plan.Trial(engine, *trial)):,.0f}/s" for engine in plan.ENGINES))
        for work, trial in plan.ALONE.items()
    ]
    shares = [figure(plan.Trial(each, *plan.UNTUNED)) / figure(plan.Trial(each, *plan.TUNED)) for each in plan.ENGINES]
    rows.insert(2, ("Worker at its defaults, sync handlers, to the tuned", *(f"{share:.2f}" for share in shares)))
    rows += [(work, f"{figure(trial):,.0f}/s", "") for work, trial in plan.FULL_SYNC.items()]
    return table(("Work", *plan.ENGINES), *rows)


def startup(results):
    rows = []
    for work, trial in plan.STARTUP.items():
        ours, theirs = map(median, zip(*results[trial.key][0], strict=True))
        rows.append((work, f"{ours:.0f} ms", f"{theirs:.0f} ms", f"{ours / theirs:.2f}"))
    return table(("Work", "Now", "1.0.0", "Ratio"), *rows)


def chart(figure):
    from matplotlib.figure import Figure

    races = [race for race in reversed(plan.RACES) if not race.is_latency]
    ratios = [figure(race.trial("alkstore")) / figure(race.trial(race.rivals[0])) for race in races]
    picture = Figure(figsize=(9, 4), layout="constrained")
    axes = picture.subplots()
    labels = [f"{race.engine}: {race.work} ({race.rivals[0]})" for race in races]
    axes.bar_label(axes.barh(labels, ratios, color="#2f6f8f", height=0.6), fmt="%.2f", padding=4)
    axes.margins(x=0.08)
    axes.axvline(1, color="#555", linewidth=1, linestyle="--")
    axes.set_xlabel("alkstore's throughput, as a multiple of the peer's")
    axes.spines[["top", "right"]].set_visible(False)
    picture.savefig(DOCS / "performance.png", dpi=110)
