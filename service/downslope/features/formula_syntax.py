"""From the text of a formula to its terms. The text is parsed, and never run.

formulaic parses the operators between terms, and Python's `ast` parses what stands inside a call.
Both trees are only read, by functions that know a closed list of nodes. Each product is counted
before it is made.
"""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.algos import tokenize, tokens_to_ast
from formulaic.parser.types import ASTNode, Token

from downslope import control
from downslope.errors import InvalidInputError
from downslope.features.defaults import default_features
from downslope.features.expressions import AS_WRITTEN, NAMED, OF_DATES, Part, Steps
from downslope.features.recipes import FORMULA, Query, bad_formula, remedy_for_text
from downslope.tables.values.cells import as_cell, label
from downslope.wording import printable, quoted

MOST_PARTS = 8
"""An interaction has at most this many parts."""
MOST_STEPS = 100
"""An expression has at most this many steps."""
HIGHEST_DEGREE = 100
"""This is the highest k in poly(x, k)."""

Terms = dict[frozenset[Part], tuple[Part, ...]]
"""The terms in the order written. Each maps the set of its parts to their order as written."""
INTERCEPT: frozenset[Part] = frozenset()
"""The intercept is the term that has no parts."""

_SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_ALLOWED = (
    "A formula may use columns, numbers, + - * / ** inside I(...), and "
    f"{', '.join(list(NAMED)[1:])}, poly and C."
)
_NAME_OR_STRING = r"""`([^`]*)`|"[^"]*"|'[^']*'|\b([^\W\d][\w.]*+)(?!\s*[(=])"""
"""Group 1 is a name in backticks, and group 2 a bare name that is no function and no keyword."""


class Parser:
    """A parser reads a query's formula: the `target` at once, and the `terms` when asked."""

    def __init__(self, query: Query) -> None:
        self._query = query
        self._categories = query.named("categorical", query.weights)
        self._stand_ins: dict[str, str] = {}
        self.left_out: dict[int, str] = {}
        """For each column that a dot does not stand for, the reason."""
        with _limited_depth():
            left, self._right = _sides(query.fields.formula or "")
            target = self._part(left) if isinstance(left, Token) else None
        if target is None or target.degree > 1:
            raise bad_formula("The left of ~ must be one target.", "Put arithmetic inside I(...).")
        self.target = target

    def terms(self) -> Terms:
        """Return the terms on the right of ~, which start with the intercept."""
        with _limited_depth():
            return self._sum(self._right, {INTERCEPT: ()})

    # Between terms: formulaic's tree.

    def _sum(self, node: Any, terms: Terms) -> Terms:
        """Return `terms` after a sum has added to them and taken from them."""
        signed = []
        # A long sum is a deep tree, so this is a loop and not a recursion.
        while isinstance(node, ASTNode) and node.operator.symbol in ("+", "-"):
            *left, right = node.args
            signed.append((node.operator.symbol == "+", right))
            node = left[0] if left else None
        if node is not None:
            signed.append((True, node))
        for adds, item in reversed(signed):
            if _is_value(item, "0"):  # Adding 0 is taking 1 away.
                adds = not adds
                found: Terms = {INTERCEPT: ()}
            else:
                found = self._terms(item)
            if adds:
                _add(terms, found)
            else:
                terms = {key: term for key, term in terms.items() if key not in found}
            self._check_count(len(terms))
        return terms

    def _terms(self, node: Any) -> Terms:
        if _is_value(node, "1"):
            return {INTERCEPT: ()}
        if _is_value(node, "."):
            columns, self.left_out = default_features(
                self._query, self.target, self._categories, intercept=True
            )
            return {frozenset([part]): (part,) for part in map(self._column, columns)}
        if isinstance(node, Token):
            part = self._part(node)
            return {frozenset([part]): (part,)}

        symbol = node.operator.symbol
        if symbol in ("+", "-"):
            return self._sum(node, {})
        if symbol not in ("*", ":", "**", "^"):
            reason = f"The operator {symbol} has no meaning between terms here."
            raise bad_formula(reason, "Put arithmetic inside I(...).")
        first, second = node.args
        left = self._terms(first)
        if symbol == ":":
            return self._product(left, self._terms(second))
        if symbol == "*":
            right = self._terms(second)
            return left | right | self._product(left, right)
        if len(left) < 2 or not re.fullmatch("[1-9]", str(second)):
            raise bad_formula(
                f"Between terms, {symbol} makes the interactions of a sum, as in (a + b + c)**2.",
                "For a power, write I(x**2) or poly(x, 2).",
            )
        terms = dict(left)
        for _ in range(1, int(str(second))):
            _add(terms, self._product(terms, left))
        return terms

    def _product(self, left: Terms, right: Terms) -> Terms:
        # A term comes up at most once for each of its parts.
        self._check_count(len(left) * len(right) // MOST_PARTS)
        terms: Terms = {}
        for first in left.values():
            for second in right.values():
                terms.setdefault(frozenset(first + second), tuple(dict.fromkeys(first + second)))
        if max(map(len, terms), default=0) > MOST_PARTS:
            reason = f"An interaction has more than {MOST_PARTS} parts."
            raise bad_formula(reason, "Use fewer.", "past_limit")
        self._check_count(len(terms))
        return terms

    def _check_count(self, terms: int) -> None:
        control.check()
        most = self._query.settings.max_columns
        if terms > most + 1:
            reason = f"The formula has more than {most:,} terms."
            raise bad_formula(reason, "Use fewer.", "past_limit")

    # Within a part: Python's tree. A ValueError here means that the text cannot be a term.

    def _part(self, token: Token) -> Part:
        index = self._query.index
        text = token.token
        if token.kind is Token.Kind.NAME or (_is_value(token, text) and index.matches(text)):
            return self._column(index.find(text, FORMULA))
        self._stand_ins = {}
        python = re.sub(_NAME_OR_STRING, self._stand_in, text)
        try:
            if "\\" in python:  # Python would warn of an odd escape, quoting it in the log.
                raise ValueError
            return self._call(ast.parse(python.strip(), mode="eval").body)
        except (SyntaxError, ValueError, OverflowError):
            raise bad_formula(f"{quoted(text)} cannot be a term.", _ALLOWED) from None

    def _stand_in(self, match: re.Match[str]) -> str:
        """Return an identifier for a column's name, which may be none, as `a.b` or `yield`."""
        in_backticks, bare = match.groups()
        if in_backticks is None and not (bare and self._query.index.matches(bare)):
            return match[0]
        identifier = f"_column_{len(self._stand_ins)}_"
        self._stand_ins[identifier] = in_backticks or bare or ""
        return identifier

    def _name(self, identifier: str) -> str:
        return self._stand_ins.get(identifier, identifier)

    def _column(self, at: int) -> Part:
        column = self._query.table.columns[at]
        is_listed = at in self._categories
        categorical = is_listed or column.type in ("text", "boolean")
        boolean = column.type == "boolean" and not is_listed
        return Part((at,), column.name, categorical, boolean=boolean)

    def _call(self, node: ast.expr) -> Part:
        match node:
            case ast.Name(name):
                return self._column(self._query.index.find(self._name(name), FORMULA))
            case ast.Call(ast.Name("C"), [inner, *rest], keywords):
                levels = [_reference(each) for each in (*rest, *keywords)]
                part = self._call(inner)
                if len(levels) > 1 or part.degree > 1:
                    raise ValueError
                reference = next(iter(levels), None)
                return replace(part, categorical=True, reference=reference, boolean=False)
            case ast.Call(ast.Name("poly"), [inner, ast.Constant(int(degree))], []) if degree > 0:
                if degree > HIGHEST_DEGREE:
                    reason = f"poly(x, k) takes a k of at most {HIGHEST_DEGREE}."
                    raise bad_formula(reason, "Lower it.", "past_limit")
                return replace(self._expression(inner), degree=int(degree))
        part = self._expression(node)
        return replace(part, categorical=part.steps[-1] == AS_WRITTEN)

    def _expression(self, node: ast.expr) -> Part:
        steps = self._steps(node)
        text = ast.unparse(node).replace(" ** ", "**")
        part = Part(steps, re.sub(r"_column_\d+_", lambda match: self._name(match[0]), text))
        if len(steps) > MOST_STEPS or not part.columns:
            raise ValueError
        return part

    def _steps(self, node: ast.expr) -> Steps:
        columns = self._query.table.columns
        match node:
            case ast.Name(name):
                at = self._query.index.find(self._name(name), FORMULA)
                if columns[at].type != "text":
                    return (at,)
                remedy, fix = remedy_for_text(columns[at], "Use it as a term of its own.")
                raise InvalidInputError(
                    f"Column {quoted(columns[at].name)} holds text, and arithmetic needs numbers.",
                    FORMULA,
                    code="wrong_column_type",
                    remedy=remedy,
                    fix=fix,
                )
            case ast.Constant(int(number) | float(number)) if abs(number) < 1e308:
                return ((float(number),),)
            case ast.UnaryOp(ast.USub(), operand):
                return (*self._steps(operand), (-1.0,), "*")
            case ast.BinOp(left, operator, right) if type(operator) in _SYMBOLS:
                return (*self._steps(left), *self._steps(right), _SYMBOLS[type(operator)])
            case ast.Call(ast.Name(name), [inner], []) if name in NAMED:
                steps = self._steps(inner)
                if name not in OF_DATES:
                    return (*steps, name)
                if isinstance(steps[0], int) and columns[steps[0]].type == "date":
                    return (*steps, name, AS_WRITTEN)
                raise bad_formula(f"{name}(...) needs a column of dates.", code="wrong_column_type")
        raise ValueError


@contextmanager
def _limited_depth() -> Iterator[None]:
    try:
        yield
    except (RecursionError, MemoryError):
        reason = "The formula is nested too deeply."
        raise bad_formula(reason, "Use fewer brackets.", "past_limit") from None


def _sides(text: str) -> list[Any]:
    """Return formulaic's trees for the two sides of ~."""
    try:
        tree = tokens_to_ast(tokenize(text), DefaultOperatorResolver())
    except FormulaicError as error:
        why = printable(str(error).splitlines()[0][:200])
    except (IndexError, AttributeError):
        why = "Its brackets do not match."
    else:
        if isinstance(tree, ASTNode) and tree.operator.symbol == "~" and len([*tree.args]) == 2:
            return [*tree.args]
        remedy = "Write it as target ~ terms, such as y ~ x + z."
        raise bad_formula("The formula has no target.", remedy)
    remedy = "Write it as y ~ x + z, with any name that has spaces or signs in `backticks`."
    raise bad_formula(f"The formula cannot be read. {why}", remedy)


def _is_value(node: Any, text: str) -> bool:
    return isinstance(node, Token) and node.kind is Token.Kind.VALUE and node.token == text


def _add(terms: Terms, more: Terms) -> None:
    """Append the terms that are new. One that is there already keeps the order of its parts."""
    for key, term in more.items():
        terms.setdefault(key, term)


def _reference(node: ast.AST) -> str:
    """Return the level in C(g, "b"), C(g, ref="b") or patsy's C(g, Treatment("b"))."""
    match node:
        case ast.Constant(str(level) | int(level) | float(level)):
            return label(as_cell(level))
        case ast.UnaryOp(ast.USub(), inner):
            return f"-{_reference(inner)}"
        case ast.keyword("ref" | "reference", inner) | ast.Call(ast.Name("Treatment"), [inner], []):
            return _reference(inner)
        case ast.Call(ast.Name("Treatment"), [], [keyword]):
            return _reference(keyword)
    raise ValueError
