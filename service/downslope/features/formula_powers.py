"""Which quantities of a formula can be taken about a centre without changing its model, and its terms if they are."""

from collections import Counter
from dataclasses import dataclass

from downslope.caching import cached_property
from downslope.features.powers import powers_about
from downslope.features.terms import Factor, Features, Term

Product = tuple[int, ...]
"""A term as the sorted positions of its features, each as often as its exponent."""


@dataclass(frozen=True, eq=False)
class FormulaPowers:
    features: Features

    @cached_property
    def _bases(self) -> dict[int, Product]:
        """For each feature such as I(x**3) whose x is a feature too, the product that it stands for."""
        encoding = self.features.encoding
        steps = (each.steps for each in encoding.derived for _ in each.variable.feature_names)
        places = {each: at for at, each in enumerate(steps) if at in encoding.quantities}
        found = {}
        for each, at in places.items():
            match each:
                case (*_, (float(power),), "**", "I") if (
                    power in range(2, 100) and each[:-3] in places
                ):
                    found[at] = (places[each[:-3]],) * int(power)
        return found

    def _product(self, term: Term) -> Product:
        return tuple(
            sorted(
                at for factor in term for at in self._bases.get(factor.feature, [factor.feature])
            )
        )

    @cached_property
    def _products(self) -> set[Product]:
        return set(map(self._product, self.features.terms))

    @cached_property
    def _missing(self) -> list[tuple[int, Product]]:
        """Each feature, with each product that the model lacks though it has that times the feature."""
        lower = (
            (at, each[:place] + each[place + 1 :])
            for each in self._products
            for at in set(each)
            for place in [each.index(at)]
        )
        return [(at, rest) for at, rest in lower if rest and rest not in self._products]

    @cached_property
    def degrees(self) -> dict[int, int]:
        """Of the quantities that skip no power in any interaction."""
        highest = dict(sorted(pair for each in self._products for pair in Counter(each).items()))
        gapped = {at for at, rest in self._missing if at in rest}
        return {
            at: highest[at]
            for at in self.features.encoding.quantities
            if at in highest and at not in gapped
        }

    @cached_property
    def interacting(self) -> set[int]:
        return {at for each in self._products if len(set(each)) > 1 for at in each}

    def about(self, centres: dict[int, float], constant: bool) -> list[Term]:
        """`constant` is whether the features hold one. The model does only if its indicators are all terms."""
        encoding = self.features.encoding
        indicators = {
            (at,) for at in range(len(encoding.feature_names)) if at not in encoding.quantities
        }
        constant = self.features.intercept or (constant and indicators <= self._products)
        tied = {
            at for at, _ in self._missing
        }  # As x in x:g without g, which must stay 0 where x is.
        powers = {
            at: powers_about(at, self.degrees[at], centre, constant and at not in tied)
            for at, centre in centres.items()
        }

        def centred(term: Term) -> Term:
            exponents, factors = Counter(self._product(term)), list[Factor]()
            for factor in term:
                if (base := self._bases.get(factor.feature, factor)[0]) not in powers:
                    factors.append(factor)
                elif base in exponents:
                    factors += powers[base][exponents.pop(base) - 1]
            return tuple(factors)

        return list(map(centred, self.features.terms))
