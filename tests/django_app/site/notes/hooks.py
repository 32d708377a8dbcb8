from contextlib import asynccontextmanager

from .tasks import app


@asynccontextmanager
async def around():
    print("around", app.store is not None, flush=True)
    yield


async def on_failure(job, error):
    print("failed", job.id, error, flush=True)
