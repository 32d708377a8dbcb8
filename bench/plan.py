"""What is measured."""

import importlib
from collections.abc import Sequence
from typing import NamedTuple

ROUNDS = 5


class Trial(NamedTuple):
    """One call of `module.function(url, *arguments)`, in a new process and an empty database."""

    engine: str
    module: str
    function: str
    arguments: tuple = ()

    @property
    def key(self):
        return " ".join(map(str, (self.engine, self.module, self.function, *self.arguments)))

    @property
    def is_ours(self):
        return self.module.startswith("contenders.alkstore") or not self.module.startswith("contenders.")

    def run(self, url):
        return getattr(importlib.import_module(f"bench.{self.module}"), self.function)(url, *self.arguments)


class Race(NamedTuple):
    """The ratio is to the first rival."""

    engine: str
    work: str
    function: str
    rivals: tuple
    our_function: str | None = None  # if it is not the rivals'

    @property
    def is_latency(self):
        return self.function == "latency"

    def trial(self, library):
        function = self.our_function if library == "alkstore" and self.our_function else self.function
        return Trial(self.engine, f"contenders.{library}", function)


class WorkflowRace(NamedTuple):
    """Against DBOS. A latency's target is the largest ratio that meets it, and a rate's is the smallest."""

    work: str
    function: str
    size: int
    target: float

    @property
    def is_latency(self):
        return self.function == "signal_latency"

    def trials(self, engine):
        return [
            Trial(engine, f"contenders.{name}", self.function, (self.size,)) for name in ("alkstore_workflows", "dbos")
        ]


class Group(NamedTuple):
    """The trials of one table. Contenders take turns within a round, so that the machine's moods fall on all alike."""

    repeated: Sequence = ()
    once: Sequence = ()  # these are long, or hold their own rounds
    rounds: int = ROUNDS

    def is_in(self, results):
        is_whole = all(len(results.get(trial.key, ())) >= self.rounds for trial in self.repeated)
        return is_whole and all(results.get(trial.key) for trial in self.once)


ENGINES = ("SQLite", "Postgres")
RACES = (
    Race("SQLite", "enqueue, one per commit", "enqueue_one", ("huey", "litequeue")),
    Race("SQLite", "enqueue, 1,000 per commit", "enqueue_batch", ("litequeue",)),
    Race("SQLite", "claim + ack, by 1", "claim_one", ("litequeue",)),
    Race("SQLite", "a worker drains 20,000", "drain", ("huey",)),
    Race("SQLite", "enqueue to handler, p50", "latency", ("huey",)),
    Race("Postgres", "enqueue, one per commit", "enqueue_one", ("pgqueuer", "procrastinate")),
    Race("Postgres", "enqueue, 1,000 per commit", "enqueue_batch", ("pgqueuer", "procrastinate")),
    Race("Postgres", "claim + ack, by 1", "claim_one", ("pgqueuer",)),
    Race("Postgres", "claim + ack, by 100, reading each payload", "claim_hundred", ("pgqueuer",)),
    Race("Postgres", "a worker drains 20,000", "drain", ("pgqueuer", "procrastinate")),
    Race("Postgres", "enqueue to handler, p50", "latency", ("pgqueuer", "procrastinate")),
    Race("Postgres", "enqueue to a sync `claims()` loop, p50", "latency", ("pgqueuer",), "claims_latency"),
)
# Beside Celery, each at its defaults.
AT_DEFAULTS = {"enqueue": "enqueue_one", "a worker drains 3,000": "drain", "enqueue to handler, p50": "latency"}
WORKFLOW_RACES = (
    WorkflowRace("workflows of five steps", "five_steps", 2000, 15),
    WorkflowRace("steps in one workflow", "many_steps", 3000, 10),
    WorkflowRace("fan out to 500 children and join", "fan_out", 500, 25),
    WorkflowRace("`send` to the waiting code, p50", "signal_latency", 10, 0.25),
)
DJANGO_RACES = {"enqueue, one per commit": "enqueue_one", "a worker drains": "drain"}
SLEEPING = 100_000
CROWDS = (("ready", 1_000_000), ("delayed", 200_000), ("running", 10_000))
DONE = 10_000_000
KEYS = {
    "`fair_key` over 10 keys": ("fair_key", 10),
    "`fair_key` over 100,000 keys": ("fair_key", 100_000),
    "`order_key` over 10,000 keys": ("order_key", 10_000),
    "No key, behind 100,000 jobs that wait on one order key": ("behind", 100_000),
}
CLAIM_SIZES = (1, 100)
PRODUCERS = tuple(Trial("Postgres", "solo", "producers", (wake,)) for wake in (True, False))
BASELINE = "b839ac6"  # 1.0.0
STARTUP = {
    work: Trial("SQLite", "startup", "milliseconds", (step, BASELINE, ROUNDS))
    for work, step in (
        ("`import alkstore`", "import"),
        ("From a process's start to its first `queue.enqueue`", "open"),
        ("From a process's start to its first `task.enqueue`", "app"),
        ("`alkstore stats`, from start to exit", "command"),
    )
}
OLD_SNAPSHOT = Trial("Postgres", "old_snapshot", "claims", (100_000, ROUNDS))
CHURN = Trial("Postgres", "solo", "churn", (5,))

# What is measured on both engines, with no peer.
TUNED = ("contenders.alkstore", "drain", ("normal",))
UNTUNED = ("contenders.alkstore", "drain_at_defaults", ("sync",))
ALONE = {
    "Tuned worker": TUNED,
    "Worker at its defaults, sync handlers": UNTUNED,
    "Worker at its defaults, async handlers": ("contenders.alkstore", "drain_at_defaults", ("async",)),
    **{f"Tuned worker processes: {count}": ("solo", "workers", (count,)) for count in (2, 4)},
    "Stream: publish, one per commit": ("solo", "stream", ("publish one",)),
    "Stream: publish, 1,000 per commit": ("solo", "stream", ("publish many",)),
    "Stream: read": ("solo", "stream", ("read",)),
}
FULL_SYNC = {
    f'`synchronous="full"`: {work}': Trial("SQLite", "contenders.alkstore", function, ("full",))
    for work, function in (("enqueue", "enqueue_one"), ("claim + ack", "claim_one"), ("tuned worker", "drain"))
}


def at_defaults(function):
    """alkstore on each engine, and then Celery."""
    ours = [Trial(engine, "contenders.alkstore_defaults", function) for engine in ENGINES]
    return [*ours, Trial("Redis", "contenders.celery", function)]


def behind(engine, crowd):
    return Trial(engine, "solo", "behind", (*crowd, ROUNDS))


def behind_done(engine):
    return Trial(engine, "behind_done", "measure", (DONE, ROUNDS))


def keyed(engine, keys):
    return Trial(engine, "solo", "keyed", (*keys, CLAIM_SIZES, ROUNDS))


def many_queues(engine):
    return Trial(engine, "queues", "rows", (ROUNDS,))


def footprint(engine):
    return Trial(engine, "solo", "footprint", (20,))


def steps_to_enqueues(engine):
    return Trial(engine, "contenders.alkstore_workflows", "steps_to_enqueues", (ROUNDS,))


def sleeping(engine):
    return Trial(engine, "solo", "sleeping", (SLEEPING, ROUNDS))


def django_race(engine, function):
    return [Trial(engine, "contenders.django_tasks", function, (name,)) for name in ("alkstore", "django-tasks-db")]


GROUPS = {
    "peers": Group(list(dict.fromkeys(race.trial(each) for race in RACES for each in ("alkstore", *race.rivals)))),
    "celery": Group([trial for function in AT_DEFAULTS.values() for trial in at_defaults(function)]),
    "scale": Group(
        PRODUCERS,
        [
            *(behind(engine, crowd) for engine in ENGINES for crowd in CROWDS),
            *map(behind_done, ENGINES),
            *map(footprint, ENGINES),
            OLD_SNAPSHOT,
            *map(many_queues, ENGINES),
        ],
    ),
    "keys": Group(once=[keyed(engine, keys) for engine in ENGINES for keys in KEYS.values()]),
    "workflows": Group(
        [trial for engine in ENGINES for race in WORKFLOW_RACES for trial in race.trials(engine)],
        [*map(steps_to_enqueues, ENGINES), *map(sleeping, ENGINES)],
    ),
    "django": Group(
        [trial for engine in ENGINES for each in DJANGO_RACES.values() for trial in django_race(engine, each)], rounds=3
    ),
    "alone": Group([*(Trial(engine, *trial) for engine in ENGINES for trial in ALONE.values()), *FULL_SYNC.values()]),
    "startup": Group(once=list(STARTUP.values())),
    "churn": Group(once=[CHURN]),
}
# The rows that are a ratio of two trials. `--only` chooses both by the row's name.
RATIOS = {
    **{
        f"{race.engine}: {race.work}, to {race.rivals[0]}": (race.trial("alkstore"), race.trial(race.rivals[0]))
        for race in RACES
    },
    **{
        f"{ours.engine}: {work}, to Celery": (ours, at_defaults(function)[-1])
        for work, function in AT_DEFAULTS.items()
        for ours in at_defaults(function)[:-1]
    },
    **{f"{engine}: {race.work}, to DBOS": race.trials(engine) for engine in ENGINES for race in WORKFLOW_RACES},
    **{
        f"{engine}: {work}, to django-tasks-db": django_race(engine, function)
        for engine in ENGINES
        for work, function in DJANGO_RACES.items()
    },
    **{
        f"{engine}: the default worker, to the tuned": (Trial(engine, *UNTUNED), Trial(engine, *TUNED))
        for engine in ENGINES
    },
}
# What `--against` compares unless it is told otherwise: all that 1.0.0 can do.
COMPARED = ("peers", "scale", "alone")
