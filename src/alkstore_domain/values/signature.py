"""How a handler's arguments and result are encoded, by its annotations."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from types import NoneType
from typing import Any, Self, get_args

import cattrs
from returns.result import Success

from alkstore_domain.decisions import Decision, invalid
from alkstore_domain.errors import CodecError, InvalidArgument
from alkstore_domain.jobs.envelope import envelope
from alkstore_domain.jobs.options import EnqueueOpts
from alkstore_domain.values import annotations
from alkstore_domain.values.codec import Codec, each_payload, refusing, to_text

_Parameter = inspect.Parameter
_MAX_PLAIN_CALLS = 100


def annotated_type(function: Callable[..., Any], annotation: object) -> Any:
    """The `type` of a `Codec`, which is `None` for plain JSON."""
    if annotation is _Parameter.empty:
        return None
    resolved = annotations.resolve(annotation, annotations.function_scope(function))
    return NoneType if resolved is None else None if resolved is Any else resolved


class TaskSignature:
    """Annotations are resolved at first use, so that they may name a class that is defined further down."""

    def __init__(self, task: str, function: Callable[..., Any]) -> None:
        self._task = task
        self._function = function
        self._signature = annotations.signature(function)
        parameters = self._signature.parameters.values()
        self._named = {p.name for p in parameters if p.kind is not _Parameter.VAR_KEYWORD}
        self._positional = [p.name for p in parameters if p.kind is _Parameter.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in parameters if p.kind is _Parameter.VAR_KEYWORD), "")  # its **kwargs
        self._codecs: dict[cattrs.BaseConverter, dict[str, Codec[Any]]] = {}
        # The converter, names and types of calls whose arguments need no converting, as most do not.
        self._plain_calls: set[tuple[object, ...]] = set()
        self.required = {p.name for p in parameters if p.name in self._named and p.default is _Parameter.empty}

    def checked(self) -> Decision[Self]:
        for name, parameter in self._signature.parameters.items():
            if parameter.kind in (_Parameter.VAR_POSITIONAL, _Parameter.POSITIONAL_ONLY):
                what = f"task {self._task!r} has *args or a positional-only parameter, {name!r}"
                return invalid(f"{what}; arguments are stored by name")
        return Success(self)

    @cached_property
    def result_type(self) -> Any:
        return annotated_type(self._function, self._signature.return_annotation)

    @refusing
    def encode_call(self, converter: cattrs.BaseConverter, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str:
        return self._encode_call(converter, args, kwargs)

    @refusing
    def encode_calls(self, converter: cattrs.BaseConverter, kwargs_list: Iterable[Mapping[str, Any]]) -> list[str]:
        return [self._encode_call(converter, (), kwargs) for kwargs in each_payload(kwargs_list)]

    def load_call(self, converter: cattrs.BaseConverter, kwargs: dict[str, object]) -> dict[str, Any]:
        """Decodes a call's arguments. Like `Codec.load` it raises, and the executor catches the error."""
        if (error := self.argument_error(kwargs)) is not None:
            raise CodecError(error)
        return self._convert(converter, kwargs, Codec.from_plain)

    def _encode_call(self, converter: cattrs.BaseConverter, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str:
        if not isinstance(kwargs, Mapping):
            raise InvalidArgument(f"task {self._task!r} takes its arguments as a dict, not {type(kwargs).__name__}")
        given = {**dict(zip(self._positional, args, strict=False)), **kwargs}
        if len(given) != len(args) + len(kwargs):
            raise InvalidArgument(f"task {self._task!r} was given too many arguments, or one of them twice")
        if (error := self.argument_error(given)) is not None:
            meant = (given.keys() - self._named) & {"tx", *EnqueueOpts.__optional_keys__}
            raise InvalidArgument(f"{error}; write .using({min(meant)}=...).enqueue(...)" if meant else error)
        return to_text(envelope(self._task, self._convert(converter, given, Codec.to_plain)))

    def argument_error(self, kwargs: Mapping[str, object]) -> str | None:
        if kwargs.keys() == self._named:
            return None
        if missing := self.required - kwargs.keys():
            return f"task {self._task!r} is missing the argument {min(missing)!r}"
        for name in kwargs:
            if name not in self._named and (not self._rest or not isinstance(name, str)):
                return f"task {self._task!r} has no parameter {name!r}"
        return None

    @cached_property
    def _types(self) -> dict[str, Any]:
        return {name: annotated_type(self._function, p.annotation) for name, p in self._signature.parameters.items()}

    @cached_property
    def _unpacked(self) -> Any:
        """The `TypedDict` of `**kwargs: Unpack[...]`, which is the type of those arguments together."""
        rest = self._types.get(self._rest)
        return get_args(rest)[0] if annotations.qualifier(rest) == "Unpack" else None

    def _convert(
        self, converter: cattrs.BaseConverter, kwargs: dict[str, Any], convert: Callable[[Codec[Any], Any], Any]
    ) -> dict[str, Any]:
        shape = (converter, *kwargs, *map(type, kwargs.values()))
        if shape in self._plain_calls:
            return kwargs
        if converter not in self._codecs:
            self._codecs[converter] = {name: Codec(converter, type_) for name, type_ in self._types.items()}
        codecs, converted = self._codecs[converter], {}
        if self._unpacked is not None:
            rest = {name: value for name, value in kwargs.items() if name not in self._named}
            kwargs = {name: value for name, value in kwargs.items() if name in self._named}
            try:
                converted.update(convert(Codec(converter, self._unpacked), rest))
            except CodecError as error:
                raise CodecError(f"**{self._rest} of task {self._task!r}: {error}") from error.__cause__
        for name, value in kwargs.items():
            try:
                converted[name] = convert(codecs[name if name in self._named else self._rest], value)
            except CodecError as error:
                raise CodecError(f"argument {name!r} of task {self._task!r}: {error}") from error.__cause__
        has_room = not self._rest and len(self._plain_calls) < _MAX_PLAIN_CALLS
        if has_room and all(codecs[name].leaves_alone(value) for name, value in kwargs.items()):
            self._plain_calls.add(shape)
        return converted
