from asgiref.sync import sync_to_async
from django.db import connection, transaction

import alkstore
from alkstore.django import app

from .models import Note


@app.task(max_attempts=2)
def write(text: str) -> int:
    return Note.objects.create(text=text).id


@app.task(max_attempts=2)
async def awrite(text: str) -> int:
    return (await Note.objects.acreate(text=text)).id


def write_once(text: str) -> None:
    with transaction.atomic():
        Note.objects.create(text=text)
        alkstore.current_job().checkpoint(tx=connection)


@app.task
def review(text: str) -> str:
    job = alkstore.current_job()
    job.step("draft", write_once, text)
    job.progress("drafted")
    job.sleep("cool off", 3600)
    job.join("copies", job.spawn("copy", write, [{"text": f"{text} 2"}]))
    return job.receive("verdict", type=str)


@app.task
async def areview(text: str) -> None:
    await alkstore.current_job().astep("draft", write_once, text)
    await awrite.aenqueue(f"{text} 2")


def end_the_session():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())")


@app.task(max_attempts=1)
def count(drop: bool) -> int:
    if drop:
        end_the_session()
    return Note.objects.count()


@app.task(max_attempts=1)
async def acount(drop: bool) -> int:
    if drop:
        await sync_to_async(end_the_session)()
    return await Note.objects.acount()
