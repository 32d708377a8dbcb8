"""Tools for working on alkstore. They are not installed with it."""
