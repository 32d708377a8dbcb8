"""The alkstore task that runs a `django.tasks` task, and sends its signals."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.tasks import Task, TaskContext, TaskResult
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.signals import task_finished, task_started
from django.utils.module_loading import import_string

from alkstore.django import _task_calls, _task_results
from alkstore.django._connections import ConnectionsOfHandler
from alkstore_app.tasks.current_job import current_job
from alkstore_app.tasks.definition import TaskDefinition, TaskOpts, define_task
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import AlkstoreError
from alkstore_domain.jobs.job import Job

# Django's task decides these, or they suit only one task, and `OPTIONS` applies to all.
_NOT_OPTIONS = {"name", "aliases", "queue", "priority", "schedule", "tz", "catch_up"}
# One task's job would drop or replace another's.
_NOT_SHARED = {"unique_key", "debounce_key", "max_delay"}
_OPTIONS = TaskOpts.__optional_keys__ - _NOT_OPTIONS - _NOT_SHARED


def define_for(backend: BaseTaskBackend, task: Task[..., Any]) -> TaskDefinition:
    sender = type(backend)

    def run(**_: object) -> object:
        result = _running(task)
        task_started.send(sender, task_result=result)
        return _call(result)

    async def arun(**_: object) -> object:
        result = _running(task)
        await task_started.asend(sender, task_result=result)
        return await _call(result)

    def finished(job: Job[Any], error: BaseException | None) -> None:
        result = _task_results.of_job(task, job)
        with ConnectionsOfHandler():
            if error is None:
                task_finished.send(sender, task_result=result)
                return
            try:
                raise error
            except BaseException:  # receivers read `sys.exc_info()`, as Django's own does
                task_finished.send(sender, task_result=result)

    handler = arun if inspect.iscoroutinefunction(task.func) else run
    definition = define(backend, task.module_path, task.queue_name, handler)
    definition.normalize_result, definition.on_end = _task_calls.plain, finished
    return definition


def define(backend: BaseTaskBackend, name: str, queue: str, handler: Callable[..., object]) -> TaskDefinition:
    setting, options = f'TASKS["{backend.alias}"]', backend.options
    if not isinstance(options, dict) or options.keys() - _OPTIONS:
        raise ImproperlyConfigured(f'{setting}["OPTIONS"] must be a dict with keys among {", ".join(sorted(_OPTIONS))}')
    try:
        options = options | {"retry_on": _imported(options.get("retry_on"))}
        return unwrap(define_task(handler, name=name, queue=queue, **options))
    except (AlkstoreError, ImportError) as error:
        raise ImproperlyConfigured(f"{setting}: {error}") from error


def _imported(classes: object) -> object:
    """Settings cannot import the project's exceptions, so they may give dotted paths."""
    if isinstance(classes, list | tuple):
        return [_imported(each) for each in classes]
    return import_string(classes) if isinstance(classes, str) else classes


def _running(task: Task[..., Any]) -> TaskResult[..., Any]:
    job = current_job().job
    assert job is not None
    return _task_results.of_job(task, job)


def _call(result: TaskResult[..., Any]) -> Any:
    context: list[object] = [TaskContext(task_result=result)] if result.task.takes_context else []
    return result.task.func(*context, *result.args, **result.kwargs)
