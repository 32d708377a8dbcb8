"""What a worker process imports: `alkstore worker alkstore.django.worker:app`."""

import django

from alkstore.django._app import get_app

django.setup()
app = get_app()
