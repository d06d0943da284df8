"""The design matrix X, behind the few operations that the solvers need."""

from dataclasses import dataclass

import numpy as np

from downslope.arrays import Array, Indices, Mask
from downslope.caching import cached_property


@dataclass(frozen=True, eq=False)
class Matrix:
    """A matrix of shape (rows, width), whose first column is all ones if it has an intercept.

    >>> Matrix((np.array([[1.0], [2.0]]),)).times(np.array([10.0, 1.0])).tolist()
    [11.0, 12.0]
    """

    groups: tuple[Array, ...]
    """The other columns, as arrays of shape (rows, k) that stand side by side. They may be views of
    a file or of the caller's arrays, so they are never joined or changed."""
    intercept: bool = True
    exponents: tuple[int, ...] = ()
    """If there are powers, each feature's exponent. The powers of one column are adjacent and
    ascend from 1, which lets the closed form recover the digits that rounding took from them."""
    offsets: Array | None = None
    """If features were centred after they had been rounded, each one's centre in units of its own
    standard deviation. Such a feature has fewer exact digits than its size suggests."""

    @property
    def rows(self) -> int:
        return len(self.groups[0])

    @cached_property
    def width(self) -> int:
        """The number of columns with the intercept's, which is the number of parameters."""
        return self.intercept + sum(group.shape[1] for group in self.groups)

    def take(self, rows: slice | Indices | Mask) -> "Matrix":
        """Return X[rows]."""
        groups = tuple(group[rows] for group in self.groups)
        return Matrix(groups, self.intercept, self.exponents, self.offsets)

    def times(self, vectors: Array) -> Array:
        """Return X @ v for each v in `vectors`, from shape (..., width) to (..., rows)."""
        first, *others = self.groups
        end = self.intercept + first.shape[1]
        products = vectors[..., self.intercept : end] @ first.T
        for group in others:
            products += vectors[..., end : end + group.shape[1]] @ group.T
            end += group.shape[1]
        if self.intercept:
            products += vectors[..., :1]
        return products

    def transposed_times(self, vectors: Array) -> Array:
        """Return Xᵀ @ r for each r in `vectors`, from shape (..., rows) to (..., width)."""
        products = [vectors @ group for group in self.groups]
        if self.intercept:
            products.insert(0, vectors.sum(axis=-1, keepdims=True))
        if len(products) == 1:
            return products[0]
        return np.concatenate(products, axis=-1)

    def gram(self, weights: Array) -> Array:
        """Return Xᵀ diag(weights) X, for weights of zero or more."""
        scaled = self.columns() * np.sqrt(weights)
        return scaled @ scaled.T

    def squared_lengths(self) -> Array:
        """Return ‖x‖² for each row x."""
        squares = (np.einsum("ij,ij->i", group, group) for group in self.groups)
        return np.asarray(sum(squares, float(self.intercept)))

    def columns(self, centres: Array | None = None, out: Array | None = None) -> Array:
        """Return (X - centres)ᵀ, of shape (width, rows). The intercept's centre is ignored.

        Without `centres` and `out`, the result may be a view that must not be changed.
        """
        if out is None:
            if centres is None and not self.intercept and len(self.groups) == 1:
                return self.groups[0].T
            out = np.empty((self.width, self.rows))
        start = int(self.intercept)
        out[:start] = 1.0
        for group in self.groups:
            span = slice(start, start + group.shape[1])
            if centres is None:
                out[span] = group.T
            else:
                np.subtract(group.T, centres[span, None], out=out[span])
            start = span.stop
        return out
