from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from downslope.tables.names import unique_names
from downslope.tables.values.dates import read_date, write_date
from downslope.tables.values.numerals import read_number


@pytest.mark.parametrize(
    ("text", "with_point", "with_comma"),
    [
        ("1,234", 1234, 1.234),
        ("0,234", None, 0.234),
        ("1234,567", None, 1234.567),
        ("1,234,567.5", 1234567.5, None),
        ("12,34,567", 1234567, None),
        ("1 234", 1234, 1234),
        ("-1,5E+3", None, -1500),
        ("3504.", 3504, None),
        ("($1,200.50)", -1200.5, None),
        ("-12,5 €", None, -12.5),
        ("１２．５", 12.5, None),
        *(
            (text, None, None)
            for text in ("1,23,4", "1 2", "10²", "1_000", "0x10", "1$2", "(-3)", "--3", "e5", "$")
        ),
    ],
)
def test_numerals(text, with_point, with_comma):
    assert (read_number(text, "."), read_number(text, ",")) == (with_point, with_comma)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(
    st.datetimes(datetime(1969, 1, 1), datetime(2068, 12, 31)).map(
        lambda moment: moment.replace(microsecond=0)
    )
)
def test_dates_agree_with_strftime(moment):
    days = moment.replace(tzinfo=UTC).timestamp() / 86400
    for pattern, order in [
        ("%Y-%m-%dT%H:%M:%SZ", "dmy"),
        ("%d/%m/%y %H:%M:%S", "dmy"),
        ("%m/%d/%Y %I:%M:%S %p", "mdy"),
        ("%a, %d %b %Y %H:%M:%S GMT", "mdy"),
        ("%B %d, %Y at %H:%M:%S", "ymd"),
    ]:
        assert read_date(moment.strftime(pattern), order) == days
    assert datetime.fromisoformat(write_date(days)) == moment


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("1970-01-02T00:30:00-05:30", 1.25),
        ("1970-02", 31),
        ("Feb 1970", 31),
        ("2nd January 1970", 1),
        *(
            (text, None)
            for text in (
                "2021-02-30",
                "13/13/2020",
                "1.2.10",
                "10-20",
                "Room 12 2020",
                "2020-01-01 25:00",
            )
        ),
    ],
)
def test_dates(text, days):
    assert read_date(text, "dmy") == days


def test_names_are_made_unique_without_taking_one_that_the_file_has():
    assert unique_names(["x", "x", "x_2", "", "column_4", "x"]) == [
        "x",
        "x_3",
        "x_2",
        "column_4_2",
        "column_4",
        "x_4",
    ]
