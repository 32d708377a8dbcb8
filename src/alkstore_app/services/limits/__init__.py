"""Concurrency keys, rate limits, pauses and throttles."""
