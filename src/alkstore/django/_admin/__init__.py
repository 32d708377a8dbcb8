"""The parts of `alkstore.django.admin`."""
