"""The Postgres engine. Importing anything in it needs the `postgres` extra."""
