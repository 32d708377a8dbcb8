"""The pure core: values, errors, formulas, transitions and ports. No I/O, clock or randomness."""
