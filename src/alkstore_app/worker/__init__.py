"""The worker: the threads that claim and run jobs, as the domain's fetch policy directs."""
