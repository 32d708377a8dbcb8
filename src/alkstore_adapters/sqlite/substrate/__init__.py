"""Synchronous SQLite machinery that knows nothing of the contract, and imports nothing else of ours."""
