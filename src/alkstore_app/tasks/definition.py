"""What the decorators record about a function, and how its arguments and result are encoded."""

import inspect
import logging
from collections.abc import Callable, Mapping
from functools import cached_property
from types import NoneType
from typing import Any, NamedTuple, get_args, get_origin

import cattrs

from alkstore_app.services.schedules import find_zone
from alkstore_app.tasks import naming
from alkstore_domain import schedules, units, validation
from alkstore_domain.decisions import unwrap
from alkstore_domain.errors import CodecError, InvalidArgument
from alkstore_domain.jobs import options
from alkstore_domain.jobs.options import EnqueueOpts, QueueOpts, stamp
from alkstore_domain.streams import StreamEvent
from alkstore_domain.units import SECOND, Duration
from alkstore_domain.values import annotations
from alkstore_domain.values.codec import Codec, to_text
from alkstore_domain.worker.outcomes import TASK_DEFAULTS, envelope

log = logging.getLogger("alkstore.worker")

_Parameter = inspect.Parameter


class TaskOpts(QueueOpts, total=False):
    name: str | None
    queue: str
    time_limit_s: Duration | None
    priority: int | None
    schedule: str | None
    tz: str
    catch_up: int


class CronOptions(NamedTuple):
    spec: str
    tz: str
    catch_up: int


class _Handler:
    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function) or inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InvalidArgument(f"a handler must be a plain or async function, not {function!r}")
        self.function = function
        self.is_async = inspect.iscoroutinefunction(function)
        self.signature = annotations.signature(function)

    def _type(self, annotation: object) -> Any:
        """Resolved at first use, so that it may name a class that is defined further down."""
        if annotation is _Parameter.empty:
            return None
        resolved = annotations.resolve(annotation, annotations.function_scope(self.function))
        if resolved is None:
            return NoneType
        return None if resolved is Any else resolved

    def _warn_if_unresolvable(self, what: str, type_: Any) -> None:
        if (reason := annotations.find_unresolvable(type_)) is not None:
            log.warning("%s can only be plain JSON, because %s", what, reason)


class TaskDefinition(_Handler):
    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        queue: str = "default",
        time_limit_s: Duration | None = None,
        priority: int | None = None,
        schedule: str | None = None,
        tz: str = "UTC",
        catch_up: int = 1,
        **queue_options: Any,
    ) -> None:
        super().__init__(function)
        validation.no_other_options(queue_options.keys() - QueueOpts.__optional_keys__, TaskOpts.__optional_keys__)
        self.name = validation.name("task name", naming.default_name(function) if name is None else name)
        self.aliases = naming.aliases(function) if name is None else set()
        self.queue = validation.name("queue name", queue)
        self.stamps = unwrap(stamp(TASK_DEFAULTS, **queue_options))
        self.priority = priority
        self.draft = unwrap(options.draft(self.queue, self.stamps, priority=priority))
        self.time_limit_s = None
        if time_limit_s is not None:
            self.time_limit_s = units.positive_duration("time_limit_s", time_limit_s) / SECOND
        self._read_parameters()
        self._has_run = False
        self.periodic = None if schedule is None else CronOptions(schedule, tz, catch_up)
        if schedule is not None:
            unwrap(schedules.define(self.name, schedule, tz, find_zone(tz), catch_up, self.draft, ""))
            if self._required:
                raise InvalidArgument(f"task {self.name!r} has a schedule, so each parameter needs a default")

    def _read_parameters(self) -> None:
        self._named: dict[str, _Parameter] = {}
        self._rest = ""  # the name of its **kwargs, if it has one
        self._codecs: dict[cattrs.BaseConverter, dict[str, Codec[Any]]] = {}
        for parameter in self.signature.parameters.values():
            if parameter.kind in (_Parameter.VAR_POSITIONAL, _Parameter.POSITIONAL_ONLY):
                raise InvalidArgument(
                    f"task {self.name!r} has *args or a positional-only parameter, {parameter.name!r};"
                    " arguments are stored by name"
                )
            if parameter.kind is _Parameter.VAR_KEYWORD:
                self._rest = parameter.name
            else:
                self._named[parameter.name] = parameter
        self._required = {name for name, parameter in self._named.items() if parameter.default is _Parameter.empty}
        self._positional = [name for name, p in self._named.items() if p.kind is _Parameter.POSITIONAL_OR_KEYWORD]

    @cached_property
    def _types(self) -> dict[str, Any]:
        return {name: self._type(parameter.annotation) for name, parameter in self.signature.parameters.items()}

    @cached_property
    def _unpacked(self) -> Any:
        """The `TypedDict` of `**kwargs: Unpack[...]`, which is the type of those arguments together."""
        rest = self._types.get(self._rest)
        return get_args(rest)[0] if annotations.qualifier(rest) == "Unpack" else None

    @cached_property
    def result_type(self) -> Any:
        return self._type(self.signature.return_annotation)

    def encode_call(self, converter: cattrs.BaseConverter, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str:
        if not isinstance(kwargs, Mapping):
            raise InvalidArgument(f"task {self.name!r} takes its arguments as a dict, not {type(kwargs).__name__}")
        given = {**dict(zip(self._positional, args, strict=False)), **kwargs}
        if len(given) != len(args) + len(kwargs):
            raise InvalidArgument(f"task {self.name!r} was given too many arguments, or one of them twice")
        if (misfit := self._misfit(given)) is not None:
            meant = (given.keys() - self._named.keys()) & {"tx", *EnqueueOpts.__optional_keys__}
            raise InvalidArgument(f"{misfit}; write .using({min(meant)}=...).enqueue(...)" if meant else misfit)
        return to_text(envelope(self.name, self._convert(converter, given, Codec.to_plain)))

    def decode_call(self, converter: cattrs.BaseConverter, kwargs: dict[str, object]) -> dict[str, Any]:
        if (misfit := self._misfit(kwargs)) is not None:
            raise CodecError(misfit)
        if not self._has_run:
            self._has_run = True
            self._warn_if_unresolvable(f"the result of task {self.name!r}", self.result_type)
        return self._convert(converter, kwargs, Codec.from_plain)

    def _misfit(self, kwargs: Mapping[str, object]) -> str | None:
        if kwargs.keys() == self._named.keys():
            return None
        if missing := self._required - kwargs.keys():
            return f"task {self.name!r} is missing the argument {min(missing)!r}"
        for name in kwargs:
            if name not in self._named and (not self._rest or not isinstance(name, str)):
                return f"task {self.name!r} has no parameter {name!r}"
        return None

    def _convert(
        self, converter: cattrs.BaseConverter, kwargs: Mapping[str, Any], convert: Callable[[Codec[Any], Any], Any]
    ) -> dict[str, Any]:
        if converter not in self._codecs:
            self._codecs[converter] = {name: Codec(converter, type_) for name, type_ in self._types.items()}
        codecs, converted = self._codecs[converter], {}
        if self._unpacked is not None:
            rest = {name: value for name, value in kwargs.items() if name not in self._named}
            kwargs = {name: value for name, value in kwargs.items() if name in self._named}
            try:
                converted.update(convert(Codec(converter, self._unpacked), rest))
            except CodecError as error:
                raise CodecError(f"**{self._rest} of task {self.name!r}: {error}") from error.__cause__
        for name, value in kwargs.items():
            try:
                converted[name] = convert(codecs[name if name in self._named else self._rest], value)
            except CodecError as error:
                raise CodecError(f"argument {name!r} of task {self.name!r}: {error}") from error.__cause__
        return converted


class ConsumerDefinition(_Handler):
    def __init__(self, function: Callable[..., Any], stream: str, name: str, lease: Duration) -> None:
        super().__init__(function)
        self.stream = validation.name("stream name", stream)
        self.name = validation.name("consumer name", name)
        self.lease = units.positive_duration("visibility_timeout_s", lease) / SECOND
        try:
            self.signature.bind("event")
        except TypeError:
            raise InvalidArgument(f"consumer {name!r} must take one argument, the event") from None

    @cached_property
    def payload_type(self) -> Any:
        event = self._type(next(iter(self.signature.parameters.values())).annotation)
        self._warn_if_unresolvable(f"the payloads of consumer {self.name!r}", event)
        payload = get_args(event)[0] if get_origin(event) is StreamEvent else None
        return None if payload is Any else payload
