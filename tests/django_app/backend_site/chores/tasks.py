import asyncio
import os
import threading
import time
from pathlib import Path

from django.contrib.auth.models import Group
from django.dispatch import receiver
from django.tasks import task
from django.tasks.signals import task_finished

import alkstore

ran = []


class Burnt(Exception):
    pass


@task
def echo(*args, **kwargs):
    return [args, kwargs]


@task
def charge(order, note=None):
    ran.append(order)
    return order


@task
def shadowed(name, /, **kwargs):
    return [name, kwargs]


@task
def burn(what):
    raise Burnt(what)


@task
async def aburn(what):
    raise Burnt(what)


@task
def leave():
    raise SystemExit(3)


@task
def unstorable():
    ran.append("unstorable")
    return {1, 2}


@task
async def add_group(name):
    return (await Group.objects.acreate(name=name)).name


@task(takes_context=True)
def introspect(context, value):
    result = context.task_result
    return [result.id, result.status, context.attempt, result.args, result.task.priority, value]


@task(takes_context=True)
async def aintrospect(context, value):
    return [context.task_result.id, context.attempt, value]


@task(queue_name="mail", priority=7)
def send_mail():
    return "sent"


@task(takes_context=True)
def flaky(context, failures):
    if context.attempt <= failures:
        raise Burnt(f"attempt {context.attempt}")
    return [context.attempt, len(context.task_result.errors)]


@task
async def dawdle():
    await asyncio.Event().wait()


@task
def ack_itself():
    from django.db import connection, transaction

    with transaction.atomic():
        alkstore.current_job().ack("acked", tx=connection)


@task
def two_steps():
    job = alkstore.current_job()
    job.step("first", ran.append, "first")
    return job.receive("go")


@task(takes_context=True)
def hang_once(context, marker):
    if context.attempt == 1:
        Path(marker).write_text(str(os.getpid()))
        time.sleep(60)
    return context.attempt


meeting = threading.Barrier(4)


@task
def meet():
    """It returns only if four run at once."""
    return meeting.wait(20)


@receiver(task_finished)
def note_the_end(task_result, **_):
    """The status is read again, to show what the database held when the signal came."""
    if path := os.environ.get("FINISHED_LOG"):
        stored = task_result.task.get_result(task_result.id)
        with open(path, "a") as log:
            log.write(f"{task_result.id} {task_result.status} {stored.status}\n")
