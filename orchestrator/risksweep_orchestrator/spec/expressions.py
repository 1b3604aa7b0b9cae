"""Arithmetic on settings. An expression holds numbers, names, operators and a few functions."""

import ast
import math
from collections.abc import Mapping
from typing import Any

from simpleeval import SimpleEval

from risksweep_orchestrator.errors import SpecError, suggestion

MAX_LENGTH = 500


def nearest(value: float) -> int:
    """Round halves up. Python's own `round` would send 0.5 to 0 and 2.5 to 2."""
    return value if isinstance(value, int) else math.floor(value + 0.5)


FUNCTIONS = {"abs": abs, "max": max, "min": min, "round": nearest} | {
    name: getattr(math, name) for name in ("ceil", "exp", "floor", "log", "log2", "log10", "sqrt")
}
ALLOWED = (
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.UnaryOp, ast.UAdd, ast.USub, ast.Not, ast.BoolOp, ast.And, ast.Or),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE),
    *(ast.IfExp, ast.Name, ast.Load),
)


class Expression:
    def __init__(self, source: str, where: str) -> None:
        self.source, self.where = source.strip(), where
        if len(source) > MAX_LENGTH:
            raise SpecError(where, f"an expression may have at most {MAX_LENGTH} characters")
        try:
            self.tree = ast.parse(" ".join(source.split()), mode="eval").body
        except SyntaxError, ValueError, RecursionError, MemoryError:
            raise self.error("is not an expression; write it like 2 * n, or m <= n") from None
        self.names = self._check()
        self.evaluator = SimpleEval(functions=FUNCTIONS)
        # In floats a tower of powers overflows at once; in integers it would run for hours.
        self.evaluator.operators[ast.Pow] = math.pow

    def __str__(self) -> str:
        return self.source

    def error(self, problem: str) -> SpecError:
        return SpecError(self.where, f"{self.source!r} {problem}")

    def clauses(self) -> list[Expression]:
        """Split at each outermost `and`."""
        if isinstance(self.tree, ast.BoolOp) and isinstance(self.tree.op, ast.And):
            return [Expression(ast.unparse(part), self.where) for part in self.tree.values]
        return [self]

    def evaluate(self, values: Mapping[str, Any]) -> float:
        self.evaluator.names = values
        try:
            result = float(self.evaluator.eval(self.source, self.tree))
            if math.isfinite(result):
                return result
            cause = "the result is not finite"
        except Exception as error:  # whatever the operators and functions may raise
            cause = str(error)
        at = ", ".join(f"{name} = {values[name]}" for name in sorted(self.names))
        raise self.error(f"cannot be computed{at and ' at ' + at}: {cause}")

    def _check(self) -> frozenset[str]:
        """Allow nothing but arithmetic, and return the settings that it names."""
        nodes = list(ast.walk(self.tree))
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        # Text may be compared, as in solver == 'gd', and has no other use.
        compared = [
            side for n in nodes if isinstance(n, ast.Compare) for side in (n.left, *n.comparators)
        ]
        for node in nodes:
            if isinstance(node, ast.BitXor):
                raise self.error("uses ^; write ** for a power")
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
                if node.func.id not in FUNCTIONS:
                    hint = suggestion(node.func.id, FUNCTIONS)
                    raise self.error(f"calls the unknown function {node.func.id}; {hint}")
            elif isinstance(node, ast.Constant) and (
                isinstance(node.value, int | float)
                or (isinstance(node.value, str) and node in compared)
            ):
                continue
            elif not isinstance(node, ALLOWED):
                raise self.error("is not arithmetic; use numbers, settings and + - * / // % **")
        return frozenset(n.id for n in nodes if isinstance(n, ast.Name) and n not in called)
