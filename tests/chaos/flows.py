"""The work that uses keys, retry policies and workflows. A request is the user's row, committed with its job."""

import asyncio
import time
from contextlib import contextmanager, suppress

import alkstore
from alkstore import Busy, DatabaseError
from tests.chaos.leases import QUEUE, Abandoned, holding
from tests.support.workflows import AsyncCalls, SyncCalls, awaited, blocking

# These tasks have an order key, a debounce key, a fair key and a retry policy. The last is a workflow.
KINDS = ["post", "refresh", "share", "call", "fulfil"]
OPTIONS = QUEUE | {"done_retention_s": 86400}
RETRY_DELAYS, RETRY_AFTER_S = [0.1, 0.2], 0.3
SLEEP_S, CHILDREN, FLOOD = 0.05, 2, 16
# Each worker has its own, because fair keys promise turns only among one store's claims.
FLOOD_QUEUES = {"sync": "sync flood", "async": "async flood"}
TABLES = [
    "CREATE TABLE requests (id BIGINT, kind TEXT, job BIGINT, lane TEXT)",
    "CREATE TABLE outcomes (request BIGINT, job BIGINT, what TEXT, lane TEXT, turn BIGINT)",
    "CREATE INDEX outcomes_by_turn ON outcomes (lane, turn)",
]


def call_of(task, **kwargs):
    return {"task": task, "kwargs": kwargs}


def make_requests(note, store, chance, kind, ids):
    key, tenant = f"{kind} {chance.randrange(2)}", {"fair_key": f"tenant {chance.randrange(3)}"}
    options = {
        "post": {"order_key": key, **chance.choice([{}, tenant])},
        "refresh": {"debounce_key": key, "delay": chance.choice([0.01, 0.3]), "max_delay": 0.6},
        "share": {**tenant, "fair_weight": chance.choice([1, 2])},
        "call": {},
        "fulfil": chance.choice([{}, tenant]),
    }[kind]
    queue = store.queue("flows", **OPTIONS, retry_delays=RETRY_DELAYS if kind == "call" else None)
    for _ in range(2 if kind in ("post", "refresh") else 1):
        requests = [next(ids) for _ in range(1 if kind in ("call", "fulfil") else chance.randint(1, 2))]
        began, committing = time.monotonic(), False
        try:
            with store.transaction() as tx:
                for request in requests:
                    # A later job of an order key often has the higher priority, or is due first.
                    extra = (
                        {"priority": chance.randrange(2), "delay": chance.choice([0, 0.03])} if kind == "post" else {}
                    )
                    job = queue.enqueue(call_of(kind, request=request), tx=tx, **options, **extra)
                    tx.execute(f"INSERT INTO requests VALUES ({request}, '{kind}', {job}, '{key}')")
                if kind == "fulfil":  # The signal comes before the run waits for it, or after.
                    queue.enqueue(call_of("approve", request=request, run=job), tx=tx, delay=chance.choice([0, 0.2]))
                if chance.random() < 0.15:
                    raise Abandoned
                note("requesting", began, *requests)
                committing = True
        except Abandoned:
            note("withdrawn", *requests)
        except DatabaseError as error:
            note("in doubt" if committing and not isinstance(error, Busy) else "withdrawn", *requests)
            raise
        else:
            note("requested", kind, time.monotonic(), *requests)


def flood(store):
    """One key's job behind many of another's. They have the default lease, so that each is claimed once."""
    for queue in map(store.queue, FLOOD_QUEUES.values()):
        with store.transaction() as tx:
            queue.enqueue_many([call_of("take_turn")] * FLOOD, tx=tx, fair_key="large")
            queue.enqueue(call_of("take_turn"), tx=tx, fair_key="small")


def declare_tasks(app, note, chance, api):
    """One worker has them as sync functions and the other as async, so a job moves between the APIs."""
    calls = SyncCalls(app) if api == "sync" else AsyncCalls(app)

    def task(function, queue="flows", **options):
        handler = blocking(function) if api == "sync" else function
        return app.task(name=function.__name__, queue=queue, **OPTIONS, **options)(handler)

    async def write(request, what, record, result=None, let_go=lambda: None):
        """Commits an outcome with the job's ack or the step's checkpoint. `turn` counts those of its order key."""
        job = alkstore.current_job().job
        lane = job.order_key or job.id
        turn = f"SELECT coalesce(max(turn), 0) + 1 FROM outcomes WHERE lane = '{lane}'"
        pause = chance.uniform(0, 0.02)
        await awaited((time.sleep if api == "sync" else asyncio.sleep)(pause))
        async with calls.transaction() as tx:
            await awaited(
                tx.execute(f"INSERT INTO outcomes VALUES ({request}, {job.id}, '{what}', '{lane}', ({turn}))")
            )
            await record(result, tx=tx)
            if chance.random() < 0.1:
                raise Abandoned
            let_go()

    @contextmanager
    def attempt():
        job = alkstore.current_job().job
        note("tried", job.id, job.attempts, time.time())
        things = [f"job {job.id}", *(f"key {key}" for key in (job.order_key, job.debounce_key) if key)]
        try:
            with holding(note, things, job.claim_expires_at.timestamp()) as let_go:
                yield let_go
        except Exception as error:
            wait = RETRY_DELAYS[min(job.attempts, len(RETRY_DELAYS)) - 1] if job.task == "call" else 0
            wait = RETRY_AFTER_S if isinstance(error, alkstore.Retry) else wait
            note("raised", job.id, job.attempts, type(error).__name__, time.time() + wait)
            raise

    for kind in ("post", "refresh", "share"):

        async def handle(request: int) -> None:
            with attempt() as let_go:
                await write(request, alkstore.current_job().job.task, calls.ack, let_go=let_go)

        handle.__name__ = kind
        task(handle)

    async def call(request: int) -> None:
        with attempt() as let_go:
            match alkstore.current_job().job.attempts:
                case 1 | 2:
                    raise chance.choice([ConnectionError(), ConnectionError(), alkstore.Retry(RETRY_AFTER_S)])
                case _ if request % 3 == 0:
                    raise KeyError(request)
            await write(request, "call", calls.ack, let_go=let_go)

    task(call, retry_on=(ConnectionError, DatabaseError, Abandoned, alkstore.ClaimLost))

    async def take_turn() -> None:
        job = alkstore.current_job().job
        note("turn", job.queue, job.fair_key, job.claimed_at.timestamp())

    task(take_turn, queue=FLOOD_QUEUES[api])

    async def stamp(request, what) -> float:
        await write(request, what, calls.checkpoint, now := time.time())
        return now

    @task
    async def pack(request: int, item: int) -> int:
        if item % 2:
            await calls.step("pack", stamp, request, f"pack {item}")
        else:
            await write(request, f"pack {item}", calls.ack, item)
        return item

    @task
    async def fulfil(request: int):
        before = await calls.step("reserve", stamp, request, "reserve")
        await calls.sleep("cool off", SLEEP_S)
        after = await calls.step("wake", lambda: time.time())
        signals = [await calls.receive("approval", type=int)]
        parcels = await calls.spawn("pack", pack, [{"request": request, "item": item} for item in range(CHILDREN)])
        children = await calls.join("packed", parcels)
        with suppress(alkstore.Timeout):
            signals.append(await calls.receive("approval", type=int, timeout=0))
        await calls.step("settle", stamp, request, "settle")
        return {"slept": after - before, "signals": signals, "children": children}

    @task
    async def approve(request: int, run: int) -> None:
        handle = fulfil.handle(run)
        for _ in range(2):
            await awaited((handle.send if api == "sync" else handle.asend)("approval", request, key="once"))
