import json
import random
import sys

import numpy as np
import pytest

import downslope
from downslope import DownslopeError

RNG = np.random.default_rng(0)
RECORDS = [
    {
        "x": round(RNG.uniform(1, 9), 2),
        "floor area": round(RNG.uniform(1, 9), 2),
        "g": "abc"[i % 3],
        "day": str(np.datetime64("2024-01-01") + i),
        "year": 1980 + i % 41,
        "yield": i % 4,
        "y": round(RNG.uniform(1, 9), 2),
    }
    for i in range(70)
]


def fit(formula, records=RECORDS, **fields):
    return downslope.fit(
        records, formula=formula, optimizer={"method": "normal_equation"}, **fields
    )


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ x*g", "intercept x g=b g=c x:g=b x:g=c"),
        ("y ~ x:g + log(x)", "intercept x:g=a x:g=b x:g=c log(x)"),
        ("y ~ 0 + g", "g=a g=b g=c"),
        ("y ~ -1 + x + I(x**2)", "x I(x**2)"),
        ("y ~ C(g, 'b')", "intercept g=a g=c"),
        ("y ~ C(g, Treatment(reference='c'))", "intercept g=a g=b"),
        ("y ~ C(yield, ref=2)", "intercept yield=0 yield=1 yield=3"),
        ("y ~ x + g + poly(x, 3)", "intercept x g=b g=c x^2 x^3"),
        ("y ~ month(day)", "intercept month(day)=2 month(day)=3"),
        ("y ~ (x + year + yield)**2 - x:year", "intercept x year yield x:yield year:yield"),
        ("log(y) ~ . - g - day - `floor area`", "intercept x year yield"),
    ],
)
def test_names(formula, names):
    assert fit(formula).parameter_names == names.split()


def test_backticks_weekdays_and_far_polynomials():
    result = fit(
        "y ~ log(`floor area`) + weekday(day) + poly(year, 7)", residuals=True, predict=RECORDS
    )
    columns = {name: np.array([record[name] for record in RECORDS]) for name in RECORDS[0]}
    days = np.arange(70) % 7 == np.arange(1, 7)[:, None]  # The first is a Monday.
    x = np.column_stack(
        [np.log(columns["floor area"]), *days, np.vander((columns["year"] - 2000) / 20, 8)]
    )
    np.testing.assert_allclose(
        result.residuals.fitted, x @ np.linalg.lstsq(x, columns["y"])[0], rtol=1e-9
    )
    np.testing.assert_allclose(result.predictions.closed_form, result.residuals.fitted, rtol=1e-9)
    assert result.parameter_names[1:3] == ["log(floor area)", "weekday(day)=2"]
    assert result.closed_form.parameters[2] == pytest.approx(np.linalg.lstsq(x, columns["y"])[0][1])


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("poly(t, 3) * g", "1 b | 1 u uu uuu"),
        ("t * x + I(t**2) * x + I(t**3) * x", "1 x | 1 u uu uuu"),
        ("poly(t, 2) * poly(year, 5)", "1 v vv vvv vvvv vvvvv | 1 u uu"),
        ("poly(t, 2) * g - 1", "1 b | 1 u uu"),
        ("poly(t, 3):x - 1", "x | t tu tuu"),
        ("t + x:g - 1", "t x xb | 1"),
    ],
)
def test_centring_far_values_leaves_the_model_as_it_is(formula, columns):
    """The oracle's columns are each product on the left of the bar times each on its right."""
    u, v, x, y = np.random.default_rng(0).integers(-50, 50, (4, 200)) / [[1], [4], [9], [9]]
    frame = {
        "t": 1.7e9 + u,
        "year": 2000 + v,
        "x": x,
        "y": y,
        "g": np.where(np.arange(200) % 2, "b", "a"),
    }
    named = frame | {"1": np.ones(200), "u": u, "v": v, "b": frame["g"] == "b"}
    left, right = (side.split() for side in columns.split("|"))
    matrix = np.column_stack(
        [np.prod([named[name] for name in a + b], axis=0) for a in left for b in right]
    )
    basis = np.linalg.qr(matrix / np.linalg.norm(matrix, axis=0))[0]
    result = fit(f"y ~ {formula}", frame, residuals=True, predict=frame)
    for ours in (result.residuals.fitted, result.predictions.closed_form):
        np.testing.assert_allclose(ours, basis @ (basis.T @ y), atol=1e-7)


def test_a_constant_is_not_the_column_of_that_number():
    assert fit("y ~ I(x / 1) + I(x / `floor area`)").parameter_names[1:] == [
        "I(x / 1)",
        "I(x / floor area)",
    ]


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ log(yield)", 'row 1, where "yield" is 0'),
        ("log(yield) ~ x", "row 1"),
        ("y ~ x**2", "I(x**2)"),
        ("y ~ np.log(x)", "cannot be a term"),
        ("y ~ log(g)", "holds text"),
        ("y ~ month(x)", "dates"),
        ("y ~ C(g, 'q')", 'no level "q"'),
        ("y ~ 1", "no term"),
        ("y ~ x + y", "both sides"),
        ("x + g", "no target"),
        ("y ~ (x + g", "cannot be read"),
        ("y ~ " + "*".join(f"I(x + {i})" for i in range(40)), "more than"),
        ("y ~ poly(x, 99):poly(year, 99)", "limits"),
        ("y ~ poly(I(x * 1e9), 100)", "overflows"),
        ("y ~ poly(x, 101):year", "at most 100"),
        ("y ~ I(x * 9**9**9**9)", "no finite value"),
        ("y ~ I(" + "-" * 5000 + "x)", "too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(formula, words):
    with pytest.raises(DownslopeError) as caught:
        fit(formula)
    assert words in caught.value.detail


PIECES = [
    *"+-*:^/|~()[]{},'\"`%\\=\0\n.012é",
    *("x", "g", "day", "year", "y", "1e999", "1j", "**"),
    *(
        "log(",
        "I(",
        "C(",
        "poly(",
        "month(",
        "sqrt(x)",
        "`floor area`",
        "%in%",
        "'b'",
        "x.real",
        "lambda: 0",
        "True",
    ),
    *(
        "trap()",
        "I(trap())",
        "{trap()}",
        "__import__('builtins').trap()",
        "eval('trap()')",
        "f'{trap()}'",
    ),
]


def test_fuzzed_formulas_are_answered_and_never_run(fit, monkeypatch):
    """Python announces each execution of compiled code to its audit hooks, those of `eval` too."""
    ran, watching, rng, statuses = [], [], random.Random(0), set()
    monkeypatch.setattr("builtins.trap", lambda: ran.append("trap"), raising=False)
    sys.addaudithook(
        lambda event, args: watching and event == "exec" and ran.append(args[0].co_filename)
    )
    dataset = json.loads(json.dumps({"records": RECORDS[:24]}))
    fit(dataset=dataset | {"formula": "y ~ x"})
    for _ in range(1200):
        text = rng.choice(["", " ", " + "]).join(rng.choices(PIECES, k=rng.randint(1, 4)))
        formula = rng.choice(
            ["y ~ {}", "y ~ x + {}", "y ~ I({})", "y ~ C(g, {})", "{} ~ x", "{}"]
        ).format(text)
        watching.append(True)
        try:
            fit(dataset=dataset | {"formula": formula}, optimizer={"method": "normal_equation"})
            statuses.add(200)
        except DownslopeError as error:
            statuses.add(error.status)
        finally:
            watching.clear()
    assert statuses == {200, 422}
    assert [name for name in ran if not name.endswith(".py")] == []  # Those are lazy imports.


@pytest.mark.parametrize(
    ("formula", "model", "covariance"),
    [
        ("yield ~ x", {"loss": "poisson"}, "HC3"),
        ("y ~ x", {"l2": 1}, "HC0"),
        ("y ~ I(0**(x - 1))", {}, "HC2"),
    ],
)
def test_an_undefined_covariance_has_a_fix(formula, model, covariance):
    records = [RECORDS[0] | {"x": 1}, *RECORDS[1:]]
    with pytest.raises(DownslopeError) as caught:
        fit(formula, records, model=model, inference={"covariance": covariance})
    assert caught.value.code == "undefined_statistic"
    assert fit(formula, records, model=model, **caught.value.fix).converged
