"""Runs one attempt, for the worker, `drain` and the outbox alike."""
