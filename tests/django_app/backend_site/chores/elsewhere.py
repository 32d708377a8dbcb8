"""Nothing imports this as a worker starts."""

from pathlib import Path

from django.tasks import task


@task
def double(number):
    return 2 * number


@task(backend="immediate")
def borrowed():
    return "borrowed"


def touch(path):
    Path(path).touch()
