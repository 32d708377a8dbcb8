"""Payloads, arguments and results, to and from JSON."""
