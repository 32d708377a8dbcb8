"""The project that both `django.tasks` backends run."""
