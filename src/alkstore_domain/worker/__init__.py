"""A worker's decisions: what to fetch, what a handler's result means, and when to replace a process."""
