"""What each call does, written once as operations and procedures. Arguments are checked before any SQL runs."""
