"""What each call does, as operations and flows that either shell can run."""
