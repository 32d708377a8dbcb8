"""`make bench`: alkstore beside its peers, through their public APIs."""
