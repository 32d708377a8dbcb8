"""Wake-ups and notifications on Postgres, by NOTIFY and LISTEN."""
