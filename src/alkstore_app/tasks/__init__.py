"""Declaring tasks and consumers, and enqueueing tasks. `worker` runs them."""
