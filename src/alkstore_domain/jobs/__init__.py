"""A job: its fields, its options, how it is claimed, and its state machine."""
