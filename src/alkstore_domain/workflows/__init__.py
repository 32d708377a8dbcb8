"""Workflows: a task that records its calls, so that it can stop and be run again from the top."""
