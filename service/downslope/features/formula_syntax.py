"""From the text of a formula to its terms. It is parsed and never run.

formulaic parses the operators between terms, and Python's `ast` what stands inside a call. Both trees are only read,
by functions that know a closed list of nodes, and each product is counted before it is made.
"""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.algos import tokenize, tokens_to_ast
from formulaic.parser.types import ASTNode, Token

from downslope import control
from downslope.errors import InvalidInputError
from downslope.features.expressions import AS_WRITTEN, NAMED, OF_DATES, Steps
from downslope.features.selection import as_numbers
from downslope.tables.names import NameIndex
from downslope.tables.table import Column
from downslope.tables.values.cells import as_cell, label
from downslope.wording import printable, quoted

POINTER = "/dataset/formula"
MOST_PARTS = 8
"""Of one interaction."""
MOST_STEPS = 100
"""Of one expression."""
HIGHEST_DEGREE = 100
"""Of poly(x, k)."""
_SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_ALLOWED = f"A formula may use columns, numbers, + - * / ** inside I(...), and {', '.join(list(NAMED)[1:])}, poly and C."


@dataclass(frozen=True)
class Part:
    """One side of an interaction, or a whole main effect."""

    steps: Steps
    name: str = field(compare=False)
    categorical: bool = False
    reference: str | None = None
    degree: int = 1
    boolean: bool = field(default=False, compare=False)
    """Whether it is a bare column of booleans: a category that keeps its name while it can."""


Terms = dict[frozenset[Part], tuple[Part, ...]]
"""In the order written, and each with its parts in the order written. The empty term is the intercept."""

_INTERCEPT: Terms = {frozenset(): ()}


def wrong(reason: str, remedy: str = "", code: str = "invalid_formula") -> InvalidInputError:
    return InvalidInputError(reason, POINTER, code=code, remedy=remedy)


@dataclass(frozen=True)
class Reader:
    columns: Sequence[Column]
    index: NameIndex
    categories: frozenset[int]
    """The numeric columns that the request calls categorical."""
    others: Callable[[Part], list[int]]
    """The columns that `.` stands for, given the target."""
    most_terms: int

    def read(self, text: str, *, target_only: bool = False) -> tuple[Part, Terms]:
        try:
            tree = _tree(text)
            if (
                not isinstance(tree, ASTNode)
                or tree.operator.symbol != "~"
                or len(sides := list(tree.args)) != 2
            ):
                raise wrong(
                    "The formula has no target.", "Write it as target ~ terms, such as y ~ x + z."
                )
            if not isinstance(sides[0], Token) or (target := self._part(sides[0])).degree > 1:
                raise wrong("The left of ~ must be one target.", "Put arithmetic inside I(...).")
            if target_only:
                return target, {}
            return target, self._sum(sides[1], target, dict(_INTERCEPT))
        except (RecursionError, MemoryError):
            raise wrong(
                "The formula is nested too deeply.", "Use fewer brackets.", "past_limit"
            ) from None

    def _sum(self, node: Any, target: Part, terms: Terms) -> Terms:
        """Adds to `terms`, or takes from them. A loop, since a long sum is a deep tree."""
        signed = []
        while isinstance(node, ASTNode) and node.operator.symbol in ("+", "-"):
            *left, right = node.args
            signed.append((node.operator.symbol == "+", right))
            node = left[0] if left else None
        for adds, item in reversed(signed if node is None else [*signed, (True, node)]):
            zero = isinstance(item, Token) and item.kind is Token.Kind.VALUE and item.token == "0"
            found = _INTERCEPT if zero else self._terms(item, target)
            if adds != zero:
                terms |= {key: term for key, term in found.items() if key not in terms}
            else:
                terms = {key: term for key, term in terms.items() if key not in found}
            self._count(len(terms))
        return terms

    def _terms(self, node: Any, target: Part) -> Terms:
        if isinstance(node, Token):
            if node.kind is Token.Kind.VALUE and node.token == "1":
                return _INTERCEPT
            everything = node.kind is Token.Kind.VALUE and node.token == "."
            parts = map(self._column, self.others(target)) if everything else [self._part(node)]
            return {frozenset([part]): (part,) for part in parts}
        symbol, operands = node.operator.symbol, list(node.args)
        if symbol in ("+", "-"):
            return self._sum(node, target, {})
        if symbol not in ("*", ":", "**", "^"):
            raise wrong(
                f"The operator {symbol} has no meaning between terms here.",
                "Put arithmetic inside I(...).",
            )
        left = self._terms(operands[0], target)
        if symbol in ("*", ":"):
            right = self._terms(operands[1], target)
            return (
                self._product(left, right)
                if symbol == ":"
                else left | right | self._product(left, right)
            )
        if len(left) < 2 or not re.fullmatch(r"[1-9]", str(operands[1])):
            reason = (
                f"Between terms, {symbol} makes the interactions of a sum, as in (a + b + c)**2."
            )
            raise wrong(reason, "For a power, write I(x**2) or poly(x, 2).")
        terms = left
        for _ in range(int(str(operands[1])) - 1):
            terms = terms | {
                key: term for key, term in self._product(terms, left).items() if key not in terms
            }
        return terms

    def _product(self, left: Terms, right: Terms) -> Terms:
        self._count(
            len(left) * len(right) // MOST_PARTS
        )  # A term comes up at most once for each of its parts.
        terms: Terms = {}
        for first in left.values():
            for second in right.values():
                terms.setdefault(frozenset(first + second), tuple(dict.fromkeys(first + second)))
        if max(map(len, terms), default=0) > MOST_PARTS:
            raise wrong(
                f"An interaction has more than {MOST_PARTS} parts.", "Use fewer.", "past_limit"
            )
        self._count(len(terms))
        return terms

    def _count(self, terms: int) -> None:
        control.check()
        if terms > self.most_terms + 1:
            raise wrong(
                f"The formula has more than {self.most_terms:,} terms.", "Use fewer.", "past_limit"
            )

    def _column(self, at: int) -> Part:
        column = self.columns[at]
        categorical = column.type in ("text", "boolean") or at in self.categories
        boolean = column.type == "boolean" and at not in self.categories
        return Part((at,), column.name, categorical, boolean=boolean)

    def _part(self, token: Token) -> Part:
        if token.kind is Token.Kind.NAME or (
            token.kind is Token.Kind.VALUE and self.index.matches(token.token)
        ):
            return self._column(self.index.find(token.token, POINTER))
        names: dict[str, str] = {}

        def stand_in(match: re.Match[str]) -> str:
            """For a name that Python would not take as one: in backticks, with a dot, or a keyword such as `yield`."""
            if match[1] is None and (match[2] is None or not self.index.matches(match[2])):
                return match[0]
            names[key := f"_column_{len(names)}_"] = match[1] or match[2] or ""
            return key

        text = re.sub(
            r"""`([^`]*)`|"[^"]*"|'[^']*'|\b([^\W\d][\w.]*+)(?!\s*[(=])""", stand_in, token.token
        )
        try:
            if "\\" in text:  # Python would warn of an odd escape, quoting it in the log.
                raise ValueError
            return self._call(ast.parse(text.strip(), mode="eval").body, names)
        except (SyntaxError, ValueError, OverflowError):
            raise wrong(f"{quoted(token.token)} cannot be a term.", _ALLOWED) from None

    def _call(self, node: ast.expr, names: dict[str, str]) -> Part:
        match node:
            case ast.Name(id=name):
                return self._column(self.index.find(names.get(name, name), POINTER))
            case ast.Call(func=ast.Name(id="C"), args=[inner, *rest], keywords=keywords):
                levels = [_reference(each) for each in (*rest, *keywords)]
                if len(levels) > 1 or (part := self._call(inner, names)).degree > 1:
                    raise ValueError
                reference = levels[0] if levels else None
                return replace(part, categorical=True, reference=reference, boolean=False)
            case ast.Call(
                func=ast.Name(id="poly"), args=[inner, ast.Constant(value=int(degree))], keywords=[]
            ):
                if degree < 1:
                    raise ValueError
                if degree > HIGHEST_DEGREE:
                    reason = f"poly(x, k) takes a k of at most {HIGHEST_DEGREE}."
                    raise wrong(reason, "Lower it.", "past_limit")
                return replace(self._number(inner, names), degree=int(degree))
        part = self._number(node, names)
        return replace(part, categorical=part.steps[-1] == AS_WRITTEN)

    def _number(self, node: ast.expr, names: dict[str, str]) -> Part:
        steps = self._steps(node, names)
        if len(steps) > MOST_STEPS or not any(isinstance(step, int) for step in steps):
            raise ValueError
        name = re.sub(
            r"_column_\d+_",
            lambda key: names.get(key[0], key[0]),
            ast.unparse(node).replace(" ** ", "**"),
        )
        return Part(steps, name)

    def _steps(self, node: ast.expr, names: dict[str, str]) -> Steps:
        match node:
            case ast.Name(id=name):
                at = self.index.find(names.get(name, name), POINTER)
                if self.columns[at].type == "text":
                    reason = f"Column {quoted(self.columns[at].name)} holds text, and arithmetic needs numbers."
                    remedy, fix = as_numbers(self.columns[at], "Use it as a term of its own.")
                    raise InvalidInputError(
                        reason, POINTER, code="wrong_column_type", remedy=remedy, fix=fix
                    )
                return (at,)
            case ast.Constant(value=int(number) | float(number)) if abs(number) < 1e308:
                return ((float(number),),)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return (*self._steps(operand, names), (-1.0,), "*")
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _SYMBOLS:
                return (
                    *self._steps(left, names),
                    *self._steps(right, names),
                    _SYMBOLS[type(operator)],
                )
            case ast.Call(func=ast.Name(id=name), args=[inner], keywords=[]) if name in NAMED:
                steps = self._steps(inner, names)
                if name not in OF_DATES:
                    return (*steps, name)
                if not (isinstance(steps[0], int) and self.columns[steps[0]].type == "date"):
                    raise wrong(f"{name}(...) needs a column of dates.", code="wrong_column_type")
                return (*steps, name, AS_WRITTEN)
        raise ValueError


def _tree(text: str) -> Any:
    try:
        return tokens_to_ast(tokenize(text), DefaultOperatorResolver())
    except (
        FormulaicError,
        IndexError,
        AttributeError,
    ) as error:  # Stray brackets give it the last two.
        why = (
            str(error).splitlines()[0]
            if isinstance(error, FormulaicError)
            else "Its brackets do not match."
        )
        reason = f"The formula cannot be read. {printable(why[:200])}"
        raise wrong(
            reason, "Write it as y ~ x + z, with any name that has spaces or signs in `backticks`."
        ) from None


def _reference(node: ast.AST) -> str:
    """The level in C(g, "b"), C(g, ref="b") or patsy's C(g, Treatment("b"))."""
    match node:
        case ast.Constant(value=str(level) | int(level) | float(level)):
            return label(as_cell(level))
        case ast.UnaryOp(op=ast.USub(), operand=inner):
            return f"-{_reference(inner)}"
        case (
            ast.keyword(arg="ref" | "reference", value=inner)
            | ast.Call(func=ast.Name(id="Treatment"), args=[inner], keywords=[])
        ):
            return _reference(inner)
        case ast.Call(func=ast.Name(id="Treatment"), args=[], keywords=[keyword]):
            return _reference(keyword)
    raise ValueError
