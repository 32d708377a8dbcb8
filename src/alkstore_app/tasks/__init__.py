"""Tasks: functions that are enqueued by name, with typed arguments and results."""
