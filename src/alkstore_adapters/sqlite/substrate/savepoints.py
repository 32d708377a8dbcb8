"""Making several statements atomic on a connection that belongs to someone else."""


def savepoint_commands(name: str, table: str) -> tuple[list[str], list[str], list[str]]:
    """The commands to begin, to keep and to undo, in any of `sqlite3`'s transaction modes.

    In its default mode `sqlite3` opens the caller's transaction only before a plain write, and a SAVEPOINT
    outside one would commit on release. So a write that changes nothing comes first. In autocommit mode that
    opens nothing, and a second one takes the write lock before anything is read.
    """
    touch = f"DELETE FROM {table} WHERE 0"
    release = f"RELEASE {name}"
    return [touch, f"SAVEPOINT {name}", touch], [release], [f"ROLLBACK TO {name}", release]
