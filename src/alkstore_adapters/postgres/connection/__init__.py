"""The store's own connections to Postgres."""
