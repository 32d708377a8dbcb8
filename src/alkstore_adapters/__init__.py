"""The SQLite and Postgres engines, which implement the domain's ports."""
