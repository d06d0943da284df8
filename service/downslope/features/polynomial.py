"""The terms as a polynomial in the features, which shows how to centre them in the same model."""

from collections import Counter
from dataclasses import dataclass

from downslope.caching import cached_property
from downslope.features.terms import Factor, Features, Term, powers_about

Monomial = tuple[int, ...]
"""A term as the sorted positions of its features, each as often as its exponent."""


@dataclass(frozen=True, eq=False)
class Polynomial:
    """A polynomial is a model's terms, in which a formula's I(x**3) counts as a power of x."""

    features: Features

    @cached_property
    def degrees(self) -> dict[int, int]:
        """The highest power of each quantity that skips no lower one. Only these can be centred."""
        powers = (pair for monomial in self._monomials for pair in Counter(monomial).items())
        highest = dict(sorted(powers))
        for at, lower in self._absent:
            if at in lower:
                highest.pop(at, None)
        return {at: highest[at] for at in highest if at in self.features.encoding.quantities}

    @cached_property
    def interacting(self) -> set[int]:
        """The features that are multiplied by another one."""
        return {at for monomial in self._monomials if len(set(monomial)) > 1 for at in monomial}

    def about(self, centres: dict[int, float], constant: bool) -> tuple[Term, ...]:
        """Return the terms with these features centred.

        `constant` says whether the features span a constant. The model then does too, provided
        that all the indicators are terms.
        """
        encoding = self.features.encoding
        indicators = set(range(len(encoding.feature_names))).difference(encoding.quantities)
        has_indicators = all((at,) in self._monomials for at in indicators)
        constant = self.features.intercept or (constant and has_indicators)
        # In x:g without g, for example, the term must stay 0 wherever x is 0.
        tied_to_zero = {at for at, _ in self._absent}
        powers = {
            at: powers_about(at, self.degrees[at], centre, constant and at not in tied_to_zero)
            for at, centre in centres.items()
        }

        def centred(term: Term) -> Term:
            exponents = Counter(self._monomial(term))
            factors: list[Factor] = []
            for factor in term:
                base = self._expanded(factor)[0]
                if base not in powers:
                    factors.append(factor)
                elif base in exponents:
                    factors += powers[base][exponents.pop(base) - 1]
            return tuple(factors)

        return tuple(map(centred, self.features.terms))

    @cached_property
    def _written_powers(self) -> dict[int, Monomial]:
        """The monomial for each feature such as I(x**3) whose x is a feature too."""
        encoding = self.features.encoding
        of_features = (each.steps for each in encoding.derived for _ in each.variable.feature_names)
        positions = {steps: at for at, steps in enumerate(of_features) if at in encoding.quantities}
        found = {}
        for steps, at in positions.items():
            base = steps[:-3]
            match steps[-3:]:
                case (float(power),), "**", "I" if power in range(2, 100) and base in positions:
                    found[at] = (positions[base],) * int(power)
        return found

    def _expanded(self, factor: Factor) -> Monomial:
        return self._written_powers.get(factor.feature, (factor.feature,))

    def _monomial(self, term: Term) -> Monomial:
        return tuple(sorted(at for factor in term for at in self._expanded(factor)))

    @cached_property
    def _monomials(self) -> set[Monomial]:
        return set(map(self._monomial, self.features.terms))

    @cached_property
    def _absent(self) -> list[tuple[int, Monomial]]:
        """Each feature, with each monomial that is no term though its product with it is."""
        absent = []
        for monomial in self._monomials:
            for at in set(monomial):
                place = monomial.index(at)
                lower = monomial[:place] + monomial[place + 1 :]
                if lower and lower not in self._monomials:
                    absent.append((at, lower))
        return absent
