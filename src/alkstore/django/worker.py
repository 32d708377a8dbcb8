"""What a worker process imports: `alkstore worker alkstore.django.worker:app`."""

import logging

import django

from alkstore.django._app import get_app

django.setup()
app = get_app()

# Django's lines for a task's start and end repeat the worker's own line. `LOGGING` can still ask for them.
if (_tasks_log := logging.getLogger("django.tasks")).level == logging.NOTSET:
    _tasks_log.setLevel(logging.WARNING)
