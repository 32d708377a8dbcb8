"""Integers as one parameter, which the SQL casts to an array."""

from alkstore_adapters.common.repositories.base import to_json


def to_array(numbers: list[int]) -> str:
    return "{" + to_json(numbers)[1:-1] + "}"  # quicker than calling `str` for each
