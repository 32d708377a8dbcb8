"""Every small mistake that can be made in a module's source, one at a time."""

import ast
import copy
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

OPERATORS = {
    ast.Lt: [ast.LtE, ast.GtE],
    ast.LtE: [ast.Lt, ast.Gt],
    ast.Gt: [ast.GtE, ast.LtE],
    ast.GtE: [ast.Gt, ast.Lt],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.FloorDiv],
    ast.Div: [ast.FloorDiv, ast.Mult],
    ast.FloorDiv: [ast.Mult],
    ast.Mod: [ast.FloorDiv],
    ast.LShift: [ast.RShift],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
}
OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any"}
# Types, decorators' options and message text are not decisions.
SKIPPED_FIELDS = {"annotation", "returns", "decorator_list"}
SKIPPED_NODES = (ast.Raise, ast.JoinedStr, ast.Assert)


class Mutant(NamedTuple):
    line: int
    change: str
    tree: ast.Module


def mutants(source: str) -> Iterator[Mutant]:
    """The tree is shared, and holds each mistake only until the next is asked for."""
    tree, lines = ast.parse(source), source.splitlines()
    for node, field, replace in list(_places(tree)):
        for wrong in _mistakes(node, is_condition=field in ("test", "ifs")):
            replace(ast.fix_missing_locations(ast.copy_location(wrong, node)))
            line = lines[node.lineno - 1]
            # By the line's text, not its number, so that a name survives edits elsewhere in the file.
            marked = f"{line[: node.col_offset]}«{ast.unparse(node)} → {ast.unparse(wrong)}»"
            rest = line[node.end_col_offset :] if node.end_lineno == node.lineno else ""
            yield Mutant(node.lineno, f"{marked}{rest}".strip(), tree)
        replace(node)


def _places(parent):
    """Each node, with the field that holds it and a way to put another there."""
    for field, value in ast.iter_fields(parent):
        if isinstance(value, list):
            children = [(child, partial(value.__setitem__, index)) for index, child in enumerate(value)]
        else:
            children = [(value, partial(setattr, parent, field))]
        for child, replace in children:
            if isinstance(child, ast.AST) and field not in SKIPPED_FIELDS and not isinstance(child, SKIPPED_NODES):
                yield child, field, replace
                yield from _places(child)


def _mistakes(node, *, is_condition):
    if is_condition and not isinstance(node, ast.Constant):
        yield from (ast.Constant(True), ast.Constant(False))
    match node:
        case ast.Compare(ops=ops):
            for index, op in enumerate(ops):
                for other in OPERATORS[type(op)]:
                    yield _with(node, ops=[*ops[:index], other(), *ops[index + 1 :]])
        case ast.BinOp(op=op) | ast.AugAssign(op=op):
            yield from (_with(node, op=other()) for other in OPERATORS.get(type(op), []))
        case ast.BoolOp(op=op, values=values):
            yield _with(node, op=OPERATORS[type(op)][0]())
            for index in range(len(values)):
                kept = values[:index] + values[index + 1 :]
                yield _with(node, values=kept) if len(kept) > 1 else copy.copy(kept[0])
        case ast.UnaryOp(op=ast.Not() | ast.USub(), operand=operand):
            yield copy.copy(operand)
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Call(func=ast.Name(id=name), args=arguments) if name in OPPOSITES:
            yield _with(node, func=ast.Name(OPPOSITES[name], ast.Load()))
            if len(arguments) > 1:
                yield from map(copy.copy, arguments)
        case ast.Break():
            yield ast.Continue()


def _with(node, **fields):
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed
