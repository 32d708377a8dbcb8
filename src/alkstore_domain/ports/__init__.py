"""What the services need from an engine: one small Protocol for each feature."""
