"""What an operator sees, and the rules of `alkstore doctor`."""
