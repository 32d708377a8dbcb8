"""A pure model of the store, composed from the functions that production runs.

`command.apply(state, now)` gives the next state and the command's answer. States are immutable, so a rollback is
keeping the old one. The model is the oracle that both engines are held to, and what the simulator runs. It is not
an engine: it has no port, no waiting and no concurrency. Its commands take values that are already validated.
"""
