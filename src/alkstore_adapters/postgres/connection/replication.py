"""Postgres reports a commit whose wait for a synchronous standby was cancelled as a success, with a warning."""

from psycopg.errors import Diagnostic

from alkstore_domain.errors import Disconnected


class ReplicationWatch:
    """Hears one connection's warnings."""

    def __init__(self) -> None:
        self.was_cancelled = False

    def note(self, notice: Diagnostic) -> None:
        # The warning has no SQLSTATE of its own, and its text is in the server's language.
        if notice.source_function == "SyncRepWaitForLSN" and notice.severity_nonlocalized == "WARNING":
            self.was_cancelled = True

    def check(self) -> None:
        """A failover may still lose such a commit, so its outcome is as unknown as when the reply is lost."""
        if self.was_cancelled:
            raise Disconnected(
                "the commit's wait for a synchronous standby was cancelled, so only the primary is known to have it;"
                " check whether it is there before you repeat it"
            )
