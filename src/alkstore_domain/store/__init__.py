"""Opening a store: its URL, its settings and its schema version."""
