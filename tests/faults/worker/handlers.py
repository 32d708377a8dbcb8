"""The app that the workers under test run. Its database and its extras come from the environment."""

import asyncio
import ctypes
import fcntl
import gc
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from pathlib import Path

import alkstore
from tests.faults.worker.journal import Journal

SETUP = json.loads(os.environ["WORKER_SETUP"])
POLL_S = 0.01
journal = Journal(Path(SETUP["folder"]))
left_behind = []
# The lock goes when the process does, even if no one reaps it.
sign_of_life = os.open(journal.folder / f"{os.getpid()}.alive", os.O_CREAT | os.O_WRONLY)
fcntl.flock(sign_of_life, fcntl.LOCK_EX)


@contextmanager
def lifespan():
    journal.note("up")
    yield
    journal.note("down")


def note_time_limits(job, error):
    if job.reason == "timed_out":
        journal.note("on_failure", [job.state, job.payload])


app = alkstore.App(SETUP["url"], lifespan=lifespan, on_failure=note_time_limits, **SETUP["options"])


def task(function=None, **options):
    if function is None:
        return lambda function: task(function, **options)
    return app.task(name=function.__name__, **options)(function)


def wait_at(gate):
    while not journal.is_open(gate):
        time.sleep(POLL_S)


async def await_at(gate):
    while not journal.is_open(gate):
        await asyncio.sleep(POLL_S)


@contextmanager
def noted(key):
    journal.note("start", key)
    try:
        yield
    except asyncio.CancelledError:
        journal.note("cancelled", key)
        raise
    journal.note("end", key)


@task
def sync_echo(key):
    journal.note("echo", key)
    return key


@task
async def async_echo(key):
    return sync_echo(key)


@task(queue="other")
def elsewhere(key):
    return sync_echo(key)


@task
def sync_gated(key, gate="gate"):
    with noted(key):
        wait_at(gate)
    return key


@task
async def async_gated(key, gate="gate"):
    with noted(key):
        await await_at(gate)
    return key


@task
async def block_the_loop(key):
    return sync_gated(key)


@task
def sync_until_cancelled(key):
    journal.note("start", key)
    while not alkstore.current_job().cancelled:
        time.sleep(POLL_S)
    journal.note("cancelled", key)
    raise RuntimeError("gave up")


@task
async def async_until_cancelled(key):
    with noted(key):
        await asyncio.Event().wait()


@task
def sync_use_up_the_pool(key):
    """A transaction belongs to its thread, so each needs its own."""

    def hold():
        with app.store.transaction() as tx:
            tx.execute("SELECT 1")
            full.wait()
            wait_at("gate")

    size = SETUP["options"]["pool_size"]
    full = threading.Barrier(size + 1)
    threads = [threading.Thread(target=hold) for _ in range(size)]
    with ExitStack() as stack:
        for thread in threads:
            thread.start()
            stack.callback(thread.join)
        full.wait()
        return sync_gated(key)


@task
async def async_use_up_the_pool(key):
    async def hold():
        async with app.astore.transaction() as tx:
            await tx.execute("SELECT 1")
            await full.wait()
            await await_at("gate")

    size = SETUP["options"]["pool_size"]
    full = asyncio.Barrier(size + 1)
    async with AsyncExitStack() as stack:
        group = await stack.enter_async_context(asyncio.TaskGroup())
        for _ in range(size):
            group.create_task(hold())
        await full.wait()
        return await async_gated(key)


@task
def exit_the_process(key):
    journal.note("start", key)
    time.sleep(0.05)  # so that its neighbours have started
    os._exit(7)


@task
def take_a_moment(key):
    with noted(key):
        time.sleep(0.2)
    return key


class Unprintable(Exception):
    def __str__(self):
        raise SystemExit("no text")

    __repr__ = __str__


class BrokenNotes(Exception):
    @property
    def __notes__(self):
        raise SystemExit("no notes")


class NotAnException(BaseException):
    pass


HOSTILE = {
    "SystemExit": lambda: SystemExit(3),
    "KeyboardInterrupt": KeyboardInterrupt,
    "GeneratorExit": GeneratorExit,
    "CancelledError": asyncio.CancelledError,
    "StopIteration": StopIteration,
    "NotAnException": NotAnException,
    "BaseExceptionGroup": lambda: BaseExceptionGroup("several", [SystemExit(1), ValueError()]),
    "Unprintable": Unprintable,
    "BrokenNotes": BrokenNotes,
    "ValueError": lambda: ValueError("a NUL \0 and half a pair \ud800"),
    "OverflowError": lambda: OverflowError("x" * 5_000_000),
    "Closed": lambda: alkstore.Closed("some other store"),
}


@task
def sync_raise(kind):
    raise HOSTILE[kind]()


@task
async def async_raise(kind):
    sync_raise(kind)


@task
async def raise_in_a_subtask(kind):
    await asyncio.create_task(async_raise(kind))


@task
def end_with(how, text):
    raise {"error": ValueError(text), "fail": alkstore.Fail(text), "snooze": alkstore.Snooze(3600)}[how]


@task
def sync_unencodable(key):
    journal.note("start", key)
    return object()


@task
async def async_unencodable(key):
    return sync_unencodable(key)


@task(time_limit_s=0.2)
def sync_limited(key):
    return sync_gated(key)


@task(time_limit_s=0.2)
async def async_limited(key):
    return await async_gated(key)


@task(time_limit_s=0.2)
async def limited_and_blocking_the_loop(key):
    return sync_gated(key)


@task(time_limit_s=0.2)
def limited_and_holding_the_gil(key):
    with noted(key):
        re.match(r"(a+)+$", "a" * 36 + "!")


@task(time_limit_s=0.5)
def stuck_after_a_step(key):
    job = alkstore.current_job()
    if job.job.attempts == 1:
        raise ConnectionError
    job.step("first", dict)
    if not journal.notes("start", key):
        sync_gated(key)


def die_once(key):
    if not journal.is_open(f"died-{key}"):
        journal.open_gate(f"died-{key}")
        os.kill(os.getpid(), signal.SIGKILL)


@task
def sync_order(key, gate=None, fatal=False):
    with app.store.transaction() as tx:
        tx.execute(f"INSERT INTO orders VALUES ({key})")
        alkstore.current_job().ack(key, tx=tx)
        journal.note("acked", key)
        if fatal:
            die_once(key)
        if gate:
            wait_at(gate)


@task
async def async_order(key, gate=None, fatal=False):
    async with app.astore.transaction() as tx:
        await tx.execute(f"INSERT INTO orders VALUES ({key})")
        await alkstore.current_job().aack(key, tx=tx)
        journal.note("acked", key)
        if fatal:
            die_once(key)
        if gate:
            await await_at(gate)


@task
def chain(left):
    journal.note("echo", left)
    if left:
        chain.enqueue(left - 1)


@task
def break_thread(name):
    """No input is known to end one of the worker's loops, so the error is thrown in from outside."""
    wait_at("gate")
    [thread] = [thread for thread in threading.enumerate() if thread.name == name]
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(MemoryError))


@task
def leave_a_process_behind():
    """It inherits the worker's ends of its pipes to the supervisor."""
    inherited = [int(name) for name in os.listdir("/dev/fd")]
    pipes = [fd for fd in inherited if fd > 2 and Path(f"/dev/fd/{fd}").is_fifo()]
    left_behind.append(subprocess.Popen(["sleep", "100"], pass_fds=pipes))


@task
def leave_a_thread_behind():
    threading.Thread(target=wait_at, args=("never",), daemon=False).start()


@task
async def leave_the_executor_busy():
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.to_thread(wait_at, "never"), 0.05)


@task
def sync_nothing():
    pass


@task
async def async_nothing():
    pass


@task
def measure_memory():
    gc.collect()
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {"pid": os.getpid(), "rss": resident_pages * os.sysconf("SC_PAGE_SIZE"), "blocks": sys.getallocatedblocks()}


def sync_consume(event):
    with noted(event.payload):
        time.sleep(0.002)
        if event.payload == "gated":
            wait_at("gate")


async def async_consume(event):
    with noted(event.payload):
        await asyncio.sleep(0.002)
        if event.payload == "gated":
            await await_at("gate")


def tick():
    journal.note("tick", alkstore.current_job().job.id)


if SETUP["consumer"]:
    consume = {"sync": sync_consume, "async": async_consume}[SETUP["consumer"]]
    app.consumer("events", name="reader", visibility_timeout_s=SETUP["lease_s"])(consume)
if SETUP["schedule"]:
    task(tick, schedule=SETUP["schedule"])
if __name__ == "__main__":
    app.run_worker(grace=float(sys.argv[1]))
