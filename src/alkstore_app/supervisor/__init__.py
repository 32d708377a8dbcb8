"""The processes of `alkstore worker`: a supervisor, and the workers that it keeps running."""
