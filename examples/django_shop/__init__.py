"""A Django project, and its one app, that enqueues inside `atomic`. See README.md."""
