"""Context variables that travel from an enqueue to its handler, in the job's `meta`."""

from collections.abc import Callable, Iterable
from contextvars import Context, ContextVar, copy_context
from typing import Any

from alkstore_domain.errors import InvalidArgument
from alkstore_domain.jobs.meta import read_meta

_UNSET = object()


class Propagation:
    def __init__(self, variables: Iterable[ContextVar[Any]]) -> None:
        given = list(variables) if isinstance(variables, Iterable) else [None]
        if not all(isinstance(variable, ContextVar) for variable in given):
            raise InvalidArgument("propagate must be a list of ContextVars")
        self._variables = {variable.name: variable for variable in given if variable is not None}
        if len(self._variables) < len(set(given)):
            raise InvalidArgument("two of the variables in propagate have the same name, and so the same key in meta")

    def current(self) -> dict[str, object]:
        """The values of the variables that are set now. A variable's default does not count."""
        return {name: value for name, each in self._variables.items() if (value := each.get(_UNSET)) is not _UNSET}

    def without(self, context: Context) -> Context:
        """A copy in which none is set, so that a job sees only what was set at its own enqueue."""
        copy = Context()
        for variable, value in context.items():
            if variable not in self._variables.values():
                copy.run(variable.set, value)
        return copy

    def restore(self, meta: str | None, base: Context) -> Context:
        """A copy of `base` in which a job's variables are set."""
        context = base.copy()
        if meta is not None and self._variables:
            for name, value in read_meta(meta).items():
                if name in self._variables:
                    context.run(self._variables[name].set, value)
        return context

    def run(self, meta: str | None, call: Callable[[], None]) -> None:
        """Make the call with a job's variables set, and no others."""
        if self._variables:
            self.restore(meta, self.without(copy_context())).run(call)
        else:
            call()
