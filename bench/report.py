"""From the figures to the tables and the chart of docs/performance.md."""

import os
import platform
import re
import sqlite3
from importlib.metadata import version
from pathlib import Path
from statistics import median

from bench import plan

DOCS = Path(__file__).parents[1] / "docs"
LIBRARIES = ("huey", "litequeue", "pgqueuer", "procrastinate", "psycopg", "asyncpg", "uvloop")


def write(results, server):
    def figure(trial):
        return median(results[trial.key])

    sections = {
        "machine": machine(server),
        "peers": peers(figure),
        "scale": scale(results, figure),
        "keys": keys(results),
        "alone": alone(figure),
    }
    page = (DOCS / "performance.md").read_text()
    for name, text in sections.items():
        before, rest = page.split(start := f"<!-- {name} -->\n")
        page = f"{before}{start}{text}\n{rest[rest.index('<!-- end -->') :]}"
    (DOCS / "performance.md").write_text(page)
    chart(figure)
    print("\n\n".join(sections.values()))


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


def scale(results, figure):
    rows = []
    for crowd in plan.CROWDS:
        ratios = [median(results[plan.behind(engine, crowd).key][0]) for engine in plan.ENGINES]
        work = f"Claim + ack behind {crowd[1]:,} {crowd[0]} jobs, to the same with 1,000"
        rows.append((work, *(f"{ratio:.2f}" for ratio in ratios)))
    ratio = figure(plan.PRODUCERS[0]) / figure(plan.PRODUCERS[1])
    rows.append(("16 producers, to the same with `wake_workers=False`", "", f"{ratio:.2f}"))
    minutes = results[plan.CHURN.key][0]
    ratio = minutes[-1] / minutes[0]
    rows.append(("Steady churn, the fifth minute to the first", "", f"{ratio:.2f}"))
    for work, key in (("An idle worker, % of a core", "idle %"), ("A worker's memory, MB", "MB")):
        values = [results[plan.footprint(engine).key][0][key] for engine in plan.ENGINES]
        rows.append((work, *(f"{value:.2g}" for value in values)))
    return table(("Work", *plan.ENGINES), *rows)


def keys(results):
    columns = [(engine, by) for engine in plan.ENGINES for by in plan.CLAIM_SIZES]
    rows = [
        (work, *(f"{median(results[plan.keyed(engine, each, by).key][0]):.2f}" for engine, by in columns))
        for work, each in plan.KEYS.items()
    ]
    return table(("Jobs", *(f"{engine}, by {by}" for engine, by in columns)), *rows)


def alone(figure):
    rows = [
        (work, *(f"{figure(plan.Trial(engine, *trial)):,.0f}/s" for engine in plan.ENGINES))
        for work, trial in plan.ALONE.items()
    ]
    rows += [(work, f"{figure(trial):,.0f}/s", "") for work, trial in plan.FULL_SYNC.items()]
    return table(("Work", *plan.ENGINES), *rows) + f"\n\n`import alkstore` takes {figure(plan.IMPORT):.0f} ms."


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
