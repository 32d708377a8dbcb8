"""A job's way through a queue: enqueue, claim, complete, and changes by id."""
