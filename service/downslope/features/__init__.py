"""This package turns named columns into a matrix, in the same way for fitting and for predicting.

A row goes through two stages. An `Encoding` turns its cells into *features*, which are numbers and
the indicators of levels. Each column of the matrix is then a `Term`, a product of features.

What a fit keeps:
    source.py          `Source`: a data set's arrays, with their `Features`.
    terms.py           `Features`: an encoding and its terms, which make the matrix.
    encoding.py        `Encoding`: from cells to features.
    expressions.py     The arithmetic of a formula, as steps that can be stored.

From a table to a `Source`:
    from_table.py      The one builder. Start here.
    recipes.py         What the builder follows: the columns to use, and how to encode them.
    by_name.py         The recipe for `target` and `features`.
    formulas.py        The recipe for a formula, which formula_syntax.py parses.
    defaults.py        Which columns are features if the request names none.
    missing_codes.py   Numbers such as -9999 that stand for a missing value.

For every form of data:
    targets.py         From the target's values to a family's y.
    powers.py          The powers of `model.degree`, and centres for features far from zero.
    polynomial.py      How to centre terms without changing the model.

For predictions:
    new_tables.py      A second table, read as the fitted one was.
"""
