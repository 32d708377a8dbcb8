"""What a worker process imports: `alkstore worker alkstore.django.worker:app`."""

import logging

import django

from alkstore.django._app import get_app

django.setup()
app = get_app()

# Django logs each task's start and end, which the worker's own line for each attempt covers. `LOGGING` can ask for them.
if (_tasks_log := logging.getLogger("django.tasks")).level == logging.NOTSET:
    _tasks_log.setLevel(logging.WARNING)
