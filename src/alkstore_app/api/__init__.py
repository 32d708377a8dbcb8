"""The classes that users hold, sync and async. Each method is one call of a service."""
