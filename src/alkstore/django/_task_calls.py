"""How a call of a `django.tasks` task is stored.

Its payload is that of any task, with one more key. Positional arguments are stored by name too, so that a search
and the dashboard's mask find them. `charge.enqueue(4711, note="gift")` gives:

    {"task": "shop.tasks.charge", "kwargs": {"order": 4711, "note": "gift"},
     "django": {"backend": "default", "args": ["order"], "run_after": null}}
"""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple, Self

from django.tasks import Task
from django.utils.json import normalize_json

from alkstore_domain.errors import CodecError
from alkstore_domain.jobs.envelope import envelope
from alkstore_domain.jobs.job import JobRow
from alkstore_domain.values.codec import from_text


class Call(NamedTuple):
    backend: str
    args: list[Any]
    kwargs: dict[str, Any]
    run_after: datetime | None

    @classmethod
    def of(cls, task: Task[..., Any], backend: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Self:
        plain_args, plain_kwargs = plain([args, kwargs])
        return cls(backend, plain_args, plain_kwargs, task.run_after)

    @classmethod
    def read(cls, payload: dict[str, Any]) -> Self:
        own, kwargs = payload["django"], dict(payload["kwargs"])
        args = [kwargs.pop(name) for name in own["args"]]
        return cls(own["backend"], args, kwargs, own["run_after"] and datetime.fromisoformat(own["run_after"]))

    def payload(self, task: Task[..., Any]) -> dict[str, object]:
        names = _positional_names(task.func)[task.takes_context :]
        by_name: dict[str, Any] = {}
        for index, value in enumerate(self.args):
            name = names[index] if index < len(names) else f"*{index}"
            while name in self.kwargs:
                name = f"*{name}"
            by_name[name] = value
        run_after = self.run_after and self.run_after.isoformat()
        own = {"backend": self.backend, "args": list(by_name), "run_after": run_after}
        return envelope(task.module_path, by_name | self.kwargs) | {"django": own}


def backend_of(job: JobRow) -> str | None:
    """The alias that the job was enqueued through, or `None` if it did not come from the backend."""
    try:
        match from_text(job.payload):
            case {"django": {"backend": str(alias)}}:
                return alias
    except CodecError:
        pass
    return None


def plain(value: object) -> Any:
    """What Django accepts, as JSON gives it back: a tuple as a list, bytes and a dict's keys as strings."""
    return json.loads(json.dumps(normalize_json(value)))


@cache
def _positional_names(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
