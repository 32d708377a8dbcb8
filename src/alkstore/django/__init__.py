"""alkstore for Django. Add "alkstore.django" to `INSTALLED_APPS`, and declare tasks with `app`."""

import typing as _typing

from alkstore._extras import needing as _needing

with _needing("django", "alkstore.django"):
    import django as _django
    from django.core.exceptions import ImproperlyConfigured as _ImproperlyConfigured

    from alkstore.django._app import DjangoApp
    from alkstore.django._app import get_app as _get_app

__all__ = ["DjangoApp", "app"]


def _get_backend() -> type:
    if _django.VERSION < (6, 0):
        raise _ImproperlyConfigured(
            "alkstore.django.Backend needs django.tasks, which came with Django 6.0, and this is"
            f" Django {_django.__version__}. Upgrade Django, or declare tasks with alkstore.django.app"
        )
    from alkstore.django._backend import Backend

    return Backend


if _typing.TYPE_CHECKING:  # a type checker that saw `__getattr__` would accept any misspelt name
    from alkstore.django._backend import Backend as Backend

    app: DjangoApp
else:

    def __getattr__(name):
        """The app reads Django's settings, so it is made when it is first asked for."""
        if name == "app":
            return _get_app()
        if name == "Backend":  # not in `__all__`, so that `import *` works on Django 5.2
            return _get_backend()
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
