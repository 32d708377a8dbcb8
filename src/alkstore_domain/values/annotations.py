"""Turns annotations, as people write them, into types that cattrs can dispatch on.

`typing.get_type_hints` is not enough: one name that it cannot find fails every annotation of the function or class, and
it leaves a recursive alias without the namespace that is needed to follow it.
"""

import inspect
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from types import UnionType
from typing import Annotated, Any, ForwardRef, Literal, LiteralString, Self, TypeVar, Union, get_args, get_origin

from attrs import Factory, frozen

# From Python 3.14, reading an annotation evaluates it. These forms leave a name that is not yet defined as a reference.
if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    def signature(function: Callable[..., Any]) -> inspect.Signature:
        return inspect.signature(function, annotation_format=Format.FORWARDREF)

    def own_annotations(kind: type) -> dict[str, Any]:
        return get_annotations(kind, format=Format.FORWARDREF)

else:
    signature = inspect.signature
    own_annotations = inspect.get_annotations


class Unresolvable(Exception):
    """An annotation is not a type at run time, as when its name is imported only under `TYPE_CHECKING`."""

    def __init__(self, annotation: object, cause: Exception) -> None:
        super().__init__(f"the annotation {annotation!r} cannot be resolved ({type(cause).__name__}: {cause})")


@frozen(eq=False)
class Scope:
    """Where an annotation was written: the names that it can use, and what its type variables stand for."""

    module: dict[str, Any] = Factory(dict)
    names: Mapping[str, Any] = Factory(dict)
    variables: Mapping[Any, Any] = Factory(dict)

    def evaluate(self, written: str | ForwardRef) -> Any:
        if isinstance(written, str):
            return eval(written, self.module, self.names)
        # A key that a TypedDict inherits remembers the module of the class that declared it.
        module = _module_of(written.__forward_module__) or self.module
        if sys.version_info >= (3, 14):
            return written.evaluate(globals=module, locals=self.names)
        return eval(written.__forward_arg__, module, self.names)


@frozen(slots=False, repr=False)
class Reference:
    """Stands for an annotation that contains itself, or that could not be evaluated. It is tried again at each use."""

    written: str | ForwardRef
    scope: Scope

    def __repr__(self) -> str:
        return repr(_text(self.written))

    @cached_property
    def target(self) -> Any:
        try:
            evaluated = self.scope.evaluate(self.written)
        except Exception as error:
            raise Unresolvable(self, error) from error
        return resolve(evaluated, self.scope, (_text(self.written),))


_NOWHERE = Scope()


def origin_of(type_: Any) -> Any:
    return get_origin(type_) or type_


def qualifier(type_: Any) -> str | None:
    """The name of a form such as `NotRequired[int]`. `typing_extensions` has its own copy of each."""
    origin = get_origin(type_)
    return origin.__name__ if type(origin).__module__ in ("typing", "typing_extensions") else None


def resolve(annotation: Any, scope: Scope = _NOWHERE, within: tuple[str, ...] = ()) -> Any:
    """The type, with no string, type variable or unhashable note left in it. `within` holds the enclosing strings."""
    if isinstance(annotation, str | ForwardRef):
        if _text(annotation) not in within:
            with suppress(Exception):
                return resolve(scope.evaluate(annotation), scope, (*within, _text(annotation)))
        return Reference(annotation, scope)
    if isinstance(annotation, TypeVar) or annotation is Self:
        return scope.variables.get(annotation) or resolve(_widest(annotation), scope, within)
    if annotation is object or annotation is LiteralString:
        return Any if annotation is object else str
    origin, written = get_origin(annotation), get_args(annotation)
    if not written or origin is Literal:
        return annotation
    if origin is Annotated:
        inner, notes = resolve(written[0], scope, within), tuple(filter(_is_hashable, written[1:]))
        return Annotated[inner, *notes] if notes else inner
    arguments = tuple(resolve(argument, scope, within) for argument in written)
    if arguments == written:
        return annotation
    generic: Any = Union if origin is UnionType else origin
    return generic[arguments if len(arguments) > 1 else arguments[0]]


def is_indirect(type_: Any) -> bool:
    """Whether it is a `Reference` or a `type` statement's alias."""
    return isinstance(type_, Reference) or type(origin_of(type_)).__name__ == "TypeAliasType"


def follow(type_: Any) -> Any:
    """What an indirect type stands for. Raises `Unresolvable`."""
    return type_.target if isinstance(type_, Reference) else _expand_alias(type_)


def find_unresolvable(type_: Any) -> Unresolvable | None:
    """Looks at the type and its arguments, but not at the fields of its classes."""
    if not _has_indirect_part(type_):
        return None
    pending, followed = [type_], set()
    while pending:
        pending += get_args(part := pending.pop())
        if is_indirect(part) and origin_of(part) not in followed:
            followed.add(origin_of(part))
            try:
                pending.append(follow(part))
            except Unresolvable as error:
                return error
    return None


@cache
def _has_indirect_part(type_: Any) -> bool:
    parts = (part for part in get_args(type_) if _is_hashable(part))
    return is_indirect(type_) or any(map(_has_indirect_part, parts))


def function_scope(function: Callable[..., Any]) -> Scope:
    function = inspect.unwrap(function)
    return Scope(getattr(function, "__globals__", {}), _type_parameters(function))


@cache
def field_scopes(type_: Any) -> dict[str, Scope]:
    """For each annotated name of a class, which may be generic, the scope of the base class that declares it."""
    kind, variables, scopes = origin_of(type_), dict(_variables(type_)), {}
    for base in reversed(kind.__mro__[:-1]):
        module = _module_of(base.__module__)
        nested = {name: value for name, value in vars(base).items() if isinstance(origin_of(value), type)}
        names = ChainMap(_type_parameters(base), module, nested, {base.__name__: base})
        # A TypedDict holds its bases' annotations as its own, so it needs their variables too.
        scope = Scope(module, names, ChainMap({Self: type_}, variables.get(base, {}), *variables.values()))
        scopes.update(dict.fromkeys(own_annotations(base), scope))
    return scopes


def field_type(type_: Any, name: str, annotation: Any) -> Any:
    return resolve(annotation, field_scopes(type_).get(name, _NOWHERE))


def _variables(type_: Any) -> Iterator[tuple[type, dict[Any, Any]]]:
    """A class and each of its bases, with what their type variables stand for."""
    kind = origin_of(type_)
    variables = dict(zip(getattr(kind, "__parameters__", ()), get_args(type_), strict=False))
    yield kind, variables
    for base in vars(kind).get("__orig_bases__", kind.__bases__):
        if isinstance(origin_of(base), type) and origin_of(base).__module__ not in ("typing", "builtins"):
            yield from _variables(resolve(base, Scope(_module_of(kind.__module__), {}, variables)))


@cache
def _expand_alias(type_: Any) -> Any:
    alias = origin_of(type_)
    try:
        value = alias.__value__
    except Exception as error:
        raise Unresolvable(alias, error) from error
    variables = dict(zip(alias.__type_params__, get_args(type_), strict=False))
    return resolve(value, Scope(_module_of(alias.__module__), _type_parameters(alias), variables))


def _widest(variable: Any) -> Any:
    if constraints := getattr(variable, "__constraints__", ()):
        return Union[constraints]  # noqa: UP007
    # Not a bare `Any`, with which a task's parameter asks for no check.
    return getattr(variable, "__bound__", None) or Annotated[Any, variable.__name__]


def _type_parameters(owner: object) -> dict[str, Any]:
    parameters = getattr(owner, "__type_params__", ())
    return {parameter.__name__: parameter for parameter in parameters}


def _module_of(name: str | None) -> dict[str, Any]:
    return getattr(sys.modules.get(name or ""), "__dict__", {})


def _text(written: str | ForwardRef) -> str:
    return written if isinstance(written, str) else written.__forward_arg__


def _is_hashable(note: object) -> bool:
    try:
        hash(note)
    except TypeError:
        return False
    return True
