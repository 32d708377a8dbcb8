"""The worker: a shell of threads around the domain's step function."""
