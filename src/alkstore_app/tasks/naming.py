"""The names of a task that was not given one. They depend on how its module was loaded."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from alkstore_domain.errors import InvalidArgument

_MAIN = ("__main__", "__mp_main__")


def default_name(function: Callable[..., Any]) -> str:
    """A script's tasks get the name that they have when a worker imports that script from its own directory."""
    module, qualname = function.__module__, getattr(function, "__qualname__", None)
    if module in _MAIN:
        main = sys.modules[module]
        if main.__spec__ is not None:
            module = main.__spec__.name.removesuffix(".__main__")
        elif (file := getattr(main, "__file__", None)) and file.endswith(".py"):
            module = Path(file).stem
    if qualname is None or module in _MAIN:
        raise InvalidArgument(f"{function!r} has no name by which a worker could find it; give it name=")
    return f"{module}.{qualname}"


def other_names(function: Callable[..., Any]) -> set[str]:
    """Its default names in other processes: `shop/jobs.py` is `jobs` as a script, and `shop.jobs` when imported."""
    module = sys.modules.get(function.__module__)
    file = getattr(module, "__file__", None)
    if file is None or not file.endswith(".py"):
        return set()
    path = Path(file).absolute().with_suffix("")
    if path.name == "__init__":
        return set()
    package_root = next((folder for folder in path.parents if not (folder / "__init__.py").exists()), path.parent)
    roots = [path.parent, package_root]
    if not module or not module.__package__:  # it may be in a namespace package, which has no `__init__.py`
        roots += [Path.cwd()]
    names = {".".join(path.relative_to(root).parts) for root in roots if path.is_relative_to(root)}
    # A name under which another file is loaded belongs to that file's tasks.
    own = {name for name in names - {*_MAIN} if _is_same_file(sys.modules.get(name, module), file)}
    return {f"{name}.{function.__qualname__}" for name in own | {name.removesuffix(".__main__") for name in own}}


def _is_same_file(module: object, file: str) -> bool:
    return Path(getattr(module, "__file__", None) or "").resolve() == Path(file).resolve()
