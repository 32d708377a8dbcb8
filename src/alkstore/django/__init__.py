"""alkstore for Django. Add "alkstore.django" to `INSTALLED_APPS`, and declare tasks with `app`."""

import typing as _typing

from alkstore._extras import needing as _needing

with _needing("django", "alkstore.django"):
    from alkstore.django._app import DjangoApp
    from alkstore.django._app import get_app as _get_app

__all__ = ["DjangoApp", "app"]

if _typing.TYPE_CHECKING:  # a type checker that saw `__getattr__` would accept any misspelt name
    app: DjangoApp
else:

    def __getattr__(name):
        """The app reads Django's settings, so it is made when it is first asked for."""
        if name == "app":
            return _get_app()
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
