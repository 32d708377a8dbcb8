-- name: databases (reads)
-- The main one comes first. Unlike a SELECT, this starts no read, after which a write could not wait for the lock.
PRAGMA database_list;
