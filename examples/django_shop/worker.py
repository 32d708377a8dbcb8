"""For `alkstore worker django_shop.worker:app`: Django is set up before the tasks import their models."""

import django

django.setup()

from .tasks import app  # noqa: E402

__all__ = ["app"]
