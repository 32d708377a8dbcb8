"""Recording a run's calls, waking it, and what its jobs' ends mean for each other."""
