"""The domain's ports, written over named SQL. An engine's `repositories.py` adds what it does differently."""
