"""The `django.tasks` backend."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

from django.apps import apps
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.tasks import DEFAULT_TASK_QUEUE_NAME, Task, TaskResult, task_backends
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
from django.tasks.signals import task_enqueued
from django.utils import timezone
from django.utils.module_loading import import_string

from alkstore.django import _task_calls, _task_handlers, _task_results
from alkstore.django._app import get_app
from alkstore_app.app import registry_of
from alkstore_app.execution.log import log_error, summary
from alkstore_app.runtime.loggers import worker_log
from alkstore_app.tasks.definition import TaskDefinition
from alkstore_app.tasks.registry import APPS_TX
from alkstore_app.tasks.task import enqueue_payload
from alkstore_domain.decisions import unwrap
from alkstore_domain.jobs.job import Job, JobRow
from alkstore_domain.jobs.options import EnqueueOpts

P = ParamSpec("P")
R = TypeVar("R")

_JOB_ID = re.compile(r"[1-9][0-9]{0,17}")


class Backend(BaseTaskBackend):
    """Runs `django.tasks` on the project's app. Name it in the `TASKS` setting."""

    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        """Django makes one for each thread and context, so this does little."""
        super().__init__(alias, params)
        self._registry = registry_of(get_app())
        self._registry.external = _TASKS

    def validate_task(self, task: Task[..., Any]) -> None:
        """Django calls this as each task is declared, which is how a worker learns of it."""
        super().validate_task(task)
        _TASKS.add(task)

    def enqueue(self, task: Task[P, R], args: Sequence[Any], kwargs: Mapping[str, Any]) -> TaskResult[P, R]:
        self.validate_task(task)
        if task.func.__module__ == "__main__":
            raise InvalidTask(f"No worker could import {task.module_path!r}. Declare the task in a module.")
        call = _task_calls.Call.of(task, self.alias, args, kwargs)
        options: EnqueueOpts = {}
        if task.priority:
            options["priority"] = int(task.priority)
        if (run_after := task.run_after) is not None:
            options["run_at"] = run_after if timezone.is_aware(run_after) else timezone.make_aware(run_after)
        payload = unwrap(self._registry.codec().encode(call.payload(task)))
        job_id = enqueue_payload(self._registry, _TASKS.definition(self, task), options, payload)
        clock = self._registry.provider.settings.clock
        result = _task_results.enqueued(task, call, job_id, None if clock is None else clock.now())
        task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> TaskResult[..., Any]:
        """It reads on Django's connection, so it finds a task that the open transaction has enqueued."""
        registry, runtime = self._registry, self._registry.provider.runtime()
        if _JOB_ID.fullmatch(str(result_id)):
            for row in runtime.run(runtime.ports.search.read([int(result_id)]), registry.tx(APPS_TX)):
                if _task_calls.backend_of(row) is not None and (task := _TASKS.load(row.task)) is not None:
                    return _task_results.of_job(task, Job(row, registry.codec()))
        raise TaskResultDoesNotExist(result_id)

    def check(self, **kwargs: Any) -> list[checks.CheckMessage]:
        return list(self._check())

    def _check(self) -> Iterator[checks.CheckMessage]:
        setting = f'TASKS["{self.alias}"]'
        if not apps.is_installed("alkstore.django"):
            yield checks.Error(f'{setting} needs "alkstore.django" in INSTALLED_APPS.', id="alkstore.E005")
        try:
            for queue in sorted(self.queues or {DEFAULT_TASK_QUEUE_NAME}, key=str):
                _task_handlers.define(self, "check", queue, lambda: None)
        except ImproperlyConfigured as error:
            yield checks.Error(str(error), id="alkstore.E006")
        if not self.queues:
            yield checks.Warning(
                f'{setting}["QUEUES"] is empty, so a worker cannot know of a queue that only using() names.',
                "List the queues there, or give each of them to the worker with --queue.",
                id="alkstore.W002",
            )


class _DjangoTasks:
    """The tasks that this process has seen, for all of the backend's aliases."""

    def __init__(self) -> None:
        self._tasks: dict[str, Task[..., Any]] = {}
        self._queues: set[tuple[str, str]] = set()  # each with its backend's alias
        self._definitions: dict[object, tuple[dict[str, Any], TaskDefinition]] = {}

    def add(self, task: Task[..., Any]) -> None:
        known = self._tasks.get(task.module_path)
        if known is None or known.func is not task.func:
            self._tasks[task.module_path] = task
        self._queues.add((task.backend, task.queue_name))

    def names(self) -> list[str]:
        return list(self._tasks)

    def queues(self) -> set[str]:
        served: set[str] = set()
        for backend in task_backends.all():
            if isinstance(backend, Backend):
                seen = {queue for alias, queue in self._queues.copy() if alias == backend.alias}
                served |= backend.queues or {DEFAULT_TASK_QUEUE_NAME, *seen}
        return served

    def find(self, job: JobRow) -> TaskDefinition | None:
        if (alias := _task_calls.backend_of(job)) is None:
            return None
        try:
            if not isinstance(backend := task_backends[alias], Backend):
                raise ImproperlyConfigured(f'TASKS["{alias}"] is not an alkstore backend')
            task = self.load(job.task)
            return None if task is None else self.definition(backend, task)
        except ImproperlyConfigured as error:
            worker_log.error("job %d cannot run here: %r", job.id, summary(error))
            return None

    def load(self, path: str | None) -> Task[..., Any] | None:
        """A task that is declared outside any `tasks.py` is imported here. Whatever else a path names is left alone."""
        if path is None or "__main__" in path.split("."):  # importing such a module would run its program
            return None
        if path not in self._tasks:
            try:
                found = import_string(path)
            except (Exception, SystemExit) as error:
                log_error(logging.WARNING, error, "task %r cannot be imported", path)
                return None
            if isinstance(found, Task) and found.module_path == path:
                self.add(found)  # it may be declared for another backend, and come here by `using(backend=...)`
        return self._tasks.get(path)

    def definition(self, backend: Backend, task: Task[..., Any]) -> TaskDefinition:
        key = (type(backend), backend.alias, task.func, task.queue_name)
        options, definition = self._definitions.get(key, (None, None))
        if definition is None or options != backend.options:  # a test may have overridden the setting
            definition = _task_handlers.define_for(backend, task)
            self._definitions[key] = backend.options, definition
        return definition


_TASKS = _DjangoTasks()
