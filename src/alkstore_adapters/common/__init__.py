"""What both engines share: portable SQL, the repositories that run it, and the handling of waiters and forks."""
