"""Checks another implementation of the contract's pinned formulas."""

from importlib.util import find_spec

from alkstore_domain.errors import InvalidArgument

_FUNCTIONS = ("resolve_option", "resolve_run_at", "backoff", "next_boundary", "due_boundaries")


def check_formulas(implementation: object, *, examples: int = 100) -> None:
    """Raise an `AssertionError` with a minimal counterexample unless `implementation` keeps to the contract.

    `implementation` is any object or module with the five functions of `alkstore_domain.formulas`, which are called
    with positional arguments. Each property is tried on up to `examples` inputs, chosen with a fixed seed. Needs
    `alkstore[testing]`.
    """
    if isinstance(examples, bool) or not isinstance(examples, int) or examples < 1:
        raise InvalidArgument(f"examples must be an int of at least 1, not {examples!r}")
    if find_spec("hypothesis") is None:
        raise ImportError("check_formulas needs Hypothesis; run: pip install 'alkstore[testing]'", name="hypothesis")
    if missing := [name for name in _FUNCTIONS if not callable(getattr(implementation, name, None))]:
        raise AssertionError(f"the implementation lacks {', '.join(missing)}")

    from alkstore.testing._counterexamples import first_counterexample
    from alkstore.testing._formula_properties import properties

    if counterexample := first_counterexample(implementation, properties(examples)):
        raise counterexample
