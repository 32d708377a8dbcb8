"""What both engines share: portable SQL, the ports written over it, and the plumbing of waiters and forks."""
