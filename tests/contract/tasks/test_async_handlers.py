"""A worker runs each async handler in an asyncio task of its own, which from Python 3.12 starts eagerly."""

import asyncio
import contextvars

import pytest

from alkstore import current_job

pytestmark = pytest.mark.contract(version="1.1.0", adr=18)

variable = contextvars.ContextVar("variable", default="unset")


@pytest.fixture
def api():
    return "sync"


@pytest.mark.parametrize("waits", [False, True])
def test_each_has_its_own_task_and_context(app, waits):
    tasks = set()

    @app.task
    async def report():
        tasks.add(asyncio.current_task())
        inherited = variable.get()
        variable.set("leaked")
        if waits:
            await asyncio.sleep(0)
        return [current_job().job.id, inherited]

    handles = report.enqueue_many([{}] * 60)
    app.run_worker(burst=True, concurrency=60)

    assert [handle.result(timeout=0) for handle in handles] == [[handle.id, "unset"] for handle in handles]
    assert len(tasks) == 60


def test_the_loops_task_factory_makes_the_task(app):
    made = set()

    def factory(loop, coroutine, **options):
        made.add(task := asyncio.Task(coroutine, loop=loop, **options))
        return task

    @app.task
    async def came_from_the_factory():
        return asyncio.current_task() in made

    async def work():
        asyncio.get_running_loop().set_task_factory(factory)
        await app.arun_worker(burst=True)

    handle = came_from_the_factory.enqueue()
    asyncio.run(work())
    assert handle.result(timeout=0) is True
