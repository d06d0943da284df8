"""Act on proof, otherwise ask. Each question is answered in every way that it offers, over HTTP."""

import io
import random
from datetime import date

import numpy as np
import pandas as pd
import pytest

from downslope.errors import InvalidInputError
from tests.tables.samples import choose, contents, read, saved

X = [1, 2, 3, 4, 6, 9]
LINE = "".join(f"{name},{x},{10 + 2 * x}\n" for name, x in zip("abcdef", X, strict=True))
PAIRS = "".join(f"{x},{10 + 2 * x}\n" for x in X)
NOW = date.today().year


def days(*moments):
    return [(date(*moment) - date(1970, 1, 1)).days for moment in moments]


def column(*cells):
    return "x,y\n" + "".join(f'"{cell}",{row * row}\n' for row, cell in enumerate(cells))


#: A file, its code, and for each choice in turn the values of x that it must give, or the levels.
QUESTIONS = {
    "decimal mark": (column("1,234", "2,345"), "ambiguous_value", [[1234, 2345], [1.234, 2.345]]),
    "euros": (column("€1.200", "€2.500"), "ambiguous_value", [[1.2, 2.5], [1200, 2500]]),
    "points beside hundreds": (
        "x,y\n1.200,1\n950,3\n",
        "ambiguous_value",
        [[1.2, 950], [1200, 950]],
    ),
    "late points": (
        "x,y\n" + "950,1\n80,2\n" * 600 + "1.200,3\n",
        "ambiguous_value",
        [[950, 80] * 600 + [1.2], [950, 80] * 600 + [1200]],
    ),
    "date order": (
        column("03/04/2020", "05/04/2020"),
        "ambiguous_value",
        [days((2020, 4, 3), (2020, 4, 5)), days((2020, 3, 4), (2020, 5, 4))],
    ),
    "century": (
        column("15/03/66", "25/01/70"),
        "ambiguous_value",
        [days((1966, 3, 15), (1970, 1, 25))] * 2 + [days((2066, 3, 15), (1970, 1, 25))],
    ),
    "day or year": (
        column("Jan-01", "Jan-02", "Jan-09"),
        "ambiguous_value",
        [
            days((NOW, 1, 1), (NOW, 1, 2), (NOW, 1, 9)),
            days((2001, 1, 1), (2002, 1, 1), (2009, 1, 1)),
        ],
    ),
    "few months": (
        column(202011, 202101),
        "ambiguous_type",
        [days((2020, 11, 1), (2021, 1, 1)), [202011, 202101]],
    ),
    "clock": (column("59:30", "1:02:03"), "ambiguous_value", [[214200, 3723], [3570, 3723]]),
    "codes": (
        column("02134", "10001", "02134"),
        "ambiguous_type",
        [["02134", "10001", "02134"], [2134, 10001, 2134]],
    ),
    "few codes": (column(*["001", "002"] * 2), "ambiguous_type", [["001", "002"] * 2, [1, 2] * 2]),
    "late codes": (
        "x,y\n" + "10001,1\n90210,2\n" * 600 + "02134,3\n",
        "ambiguous_type",
        [["10001", "90210"] * 600 + ["02134"], [10001, 90210] * 600 + [2134]],
    ),
    "codes with letters": (
        column("12A", "13A", "14A"),
        "ambiguous_type",
        [["12A", "13A", "14A"], [12, 13, 14]],
    ),
    "a unit on some": (
        column(1, 2, "3 kg"),
        "unusable_value",
        [[1, 2, 3], [1, 2], ["1", "2", "3 kg"]],
    ),
    "points before a unit": (
        column("1.200 kg", "950 kg", "800 kg"),
        "ambiguous_value",
        [[1.2, 950, 800], [1200, 950, 800]],
    ),
    "stray": (column(1, 2, "***", 2), "unusable_value", [[1, 2, 2], ["1", "2", "***", "2"]]),
    "infinity": (column(1, 2, "inf", 2), "unusable_value", [[1, 2, 2], ["1", "2", "inf", "2"]]),
    "case twins": (column("mW", "MW", "mW"), "ambiguous_value", [["mW", "MW", "mW"]]),
    "brand named Total": (f"g,x,y\n{LINE}Total,7,24\n", "ambiguous_row", [[*X, 7], X]),
    "group named All": (
        "g,x,z,y\nA,10,20,5\nB,20,10,6\nAll,30,30,22\nA,15,30,7\nB,30,15,9\nAll,45,45,35\n",
        "ambiguous_row",
        [[10, 20, 30, 15, 30, 45], [10, 20, 15, 30]],
    ),
    "unknown statistic": (
        f"g,x,y\n{LINE}Mean,4.17,18.33\nCV,0.7,0.32\n",
        "ambiguous_row",
        [[*X, 0.7], X],
    ),
    "mean in any language": (
        f"g,x,y\n{LINE}Mittel,4.167,18.333\n",
        "ambiguous_row",
        [[*X, 4.167], X],
    ),
    "unlabelled subtotals": (
        "x,y\n11,5\n24,7\n35,12\n17,9\n2,30\n8,1\n27,40\n",
        "ambiguous_row",
        [[11, 24, 35, 17, 2, 8, 27], [11, 24, 17, 2, 8]],
    ),
    "lost field": (
        "x,y,w\n1,12,1\n2,14,2\n20,1\n3,16,3\n",
        "ambiguous_row",
        [[1, 2, 20, 3], [1, 2, 3]],
    ),
    "long row": ("x,y\n1,2\n3,4,5\n6,7\n", "ambiguous_row", [[1, 6]]),
    "second table": (
        f"x,y\n{PAIRS}\nAnnual\nx,y\n10,90\n20,30\n",
        "several_tables",
        [X, [10, 20], [*X, 10, 20]],
    ),
    "titled rows": (
        f"g,x,y\n{LINE}\nAnnual\na,10,90\nb,20,30\n",
        "several_tables",
        [X, [10, 20], [*X, 10, 20]],
    ),
    "side by side": ("a,b,,x,y\n1,2,,10,90\n3,5,,20,30\n4,4,,,\n", "several_tables", [[10, 20]]),
    "weeks": (
        column(202052, 202053, 202101),
        "ambiguous_type",
        [days((2020, 12, 21), (2020, 12, 28), (2021, 1, 4)), [202052, 202053, 202101]],
    ),
    "day first or year": (
        column("1-Jan", "2-Jan"),
        "ambiguous_value",
        [days((NOW, 1, 1), (NOW, 1, 2)), days((2001, 1, 1), (2002, 1, 1))],
    ),
    "round thousands": (column("120.000", "950"), "ambiguous_value", [[120, 950], [120_000, 950]]),
    "reais": (column("R$ 1.200", "R$ 2.500"), "ambiguous_value", [[1.2, 2.5], [1200, 2500]]),
    "a brand that adds up by chance": (
        "g,x,y\nShell,1,12\nBP,2,14\nTotal,3,16\nEsso,4,18\nAral,6,22\n",
        "ambiguous_row",
        [[1, 2, 3, 4, 6], [1, 2, 4, 6]],
    ),
    "totals of more than is shown": (
        "g,x,y\na,1,12\nb,2,14\nTotal,5,39\na,3,16\nb,4,18\nTotal,9,52\n",
        "ambiguous_row",
        [[1, 2, 5, 3, 4, 9], [1, 2, 3, 4]],
    ),
    "a lone maximum": (f"g,x,y\n{LINE}Max,9,28\n", "ambiguous_row", [[*X, 9], X]),
    "two lost fields": (
        "x,y,w,v,c\n1,12,1,1,p\n2,14,2,5,q\n20,1,4\n3,16,3,2,p\n",
        "ambiguous_row",
        [[1, 2, 20, 3], [1, 2, 3]],
    ),
    "files joined": (
        f"x,y\n{PAIRS}x,y\n10,90\n20,30\n",
        "several_tables",
        [X, [10, 20], [*X, 10, 20]],
    ),
    "wider second table": (
        f"x,y\n{PAIRS}\nw,x,y\n7,10,90\n8,20,30\n",
        "several_tables",
        [X, [10, 20]],
    ),
    "longer second table": (f"x,y\n{PAIRS}\nw,x,y\n" + LINE * 3, "several_tables", [X, X * 3]),
    "narrower second table": (
        f"g,x,y\n{LINE}\nx,y\n10,90\n20,30\n",
        "several_tables",
        [X, [10, 20]],
    ),
    "second table on a sheet": (
        saved(
            pd.DataFrame(
                [[1, 3], [2, 5], [4, 9], [None, None], ["y", "x"], [7, 8], [6, 5]], columns=[*"xy"]
            ).to_excel,
            index=False,
        ),
        "several_tables",
        [[1, 2, 4], [8, 5]],
    ),
}


def fitted(client, content, query, **fields):
    upload = client.post("/v1/datasets", params=query, content=content)
    if upload.status_code != 201:
        return upload
    dataset = {"id": upload.json()["id"], "target": "y", "features": ["x"]} | fields
    return client.post(
        "/v1/fit", json={"dataset": dataset, "optimizer": {"method": "normal_equation"}}
    )


@pytest.mark.parametrize("name", QUESTIONS)
def test_each_choice_gives_its_reading(client, name):
    content, code, planted = QUESTIONS[name]
    problem = fitted(client, content, {}).json()
    assert problem["code"] == code
    for choice, x in zip(problem["choices"], planted, strict=True):
        query = choice["fix"]["upload"]
        assert all(f"{parameter}=" in problem["detail"] for parameter in query)
        assert fitted(client, content, query).json()["data"]["rows_used"] == len(x)
        assert [
            value for value in contents(read(content, **query)[0])["x"] if value is not None
        ] == x


@pytest.mark.parametrize(
    "name", [name for name, (content, *_) in QUESTIONS.items() if str(content)[4:5] == '"']
)
def test_a_fit_without_the_column_is_not_affected(name):
    lines = QUESTIONS[name][0].splitlines()
    table, _ = read("".join(f"{line},{row or 'z'}\n" for row, line in enumerate(lines)))
    assert len(choose(table, "y", ["z"]).y) == len(lines) - 1


@pytest.mark.parametrize("row", ["g,***,", "Total,7,", "g,7"])
def test_a_row_that_is_dropped_anyway_is_not_asked_about(row):
    assert choose(read(f"g,x,y\n{LINE}{row}\n")[0], "y", ["x"]).y.tolist() == [
        10 + 2 * x for x in X
    ]


def test_choices_keep_the_answers_already_given(client):
    content, query = "x,y\n1,12\n2,***\n3,16\noops,5\n4,18\n", {}
    for _ in range(2):
        query |= fitted(client, content, query).json()["choices"][0]["fix"]["upload"]
    assert fitted(client, content, query).json()["closed_form"]["parameters"] == pytest.approx(
        [10, 2]
    )


def test_the_target_is_not_offered_as_text_or_left_out(client):
    problem = fitted(client, "x,y\n1,12\n2,***\n3,16\n", {}).json()
    assert [choice["fix"] for choice in problem["choices"]] == [{"upload": {"na_values": ["***"]}}]
    assert "without this column" not in problem["detail"]


def test_serial_numbers_under_a_name_that_could_be_either(client):
    content = "shipped,y\n43861,1\n43863,5\n"
    choices = fitted(client, content, {}, features=["shipped"]).json()["choices"]
    tables = [read(content, **choice["fix"]["upload"])[0] for choice in choices]
    assert [contents(table)["shipped"] for table in tables] == [[18292, 18294], [43861, 43863]]
    assert not any(table.columns[0].doubts for table in tables)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (
            "g,x,y\nWho?,How old?,How much?\n"
            '"{""ImportId"":1}","{""ImportId"":2}","{""ImportId"":3}"\n',
            "gxy",
        ),
        ("Price,Close,High\nTicker,ACME,ACME\nDate,,\n", ["Price", "Close", "High"]),
    ],
)
def test_a_header_of_several_rows(header, names):
    with pytest.raises(
        InvalidInputError, match="header of several rows, on lines 1 to 3"
    ) as caught:
        read(header + LINE)
    tables = [
        contents(read(header + LINE, **choice.fix["upload"])[0]) for choice in caught.value.choices
    ]
    assert list(tables[0]) == list(names)
    assert all(list(table.values())[1] == X for table in tables)


@pytest.mark.parametrize(
    ("x", "remedy", "followed", "fields"),
    [
        (["03/04/2020", "05/04/2020"], "YYYY-MM-DD", ["2020-04-03", "2020-04-05"], {}),
        (["1,234", "2,345"], "JSON numbers", [1234, 2345], {}),
        (["02134", "10001"], "in categorical", ["02134", "10001"], {"categorical": ["x"]}),
        ([202011, 202101], "divide them by 1000", [202.011, 202.101], {}),
        ([1, 2, "***"], "empty it", [1, 2, None], {}),
    ],
)
def test_records_get_a_remedy_that_needs_no_upload(client, x, remedy, followed, fields):
    def fit(values, **fields):
        records = [{"x": value, "y": row} for row, value in enumerate(values)]
        return client.post(
            "/v1/fit", json={"dataset": {"records": records, "target": "y"} | fields}
        ).json()

    problem = fit(x)
    assert remedy in problem["detail"]
    assert not problem.get("choices")
    assert fit(followed, **fields)["data"]["rows_used"] == 2


@pytest.mark.parametrize(
    ("cells", "x", "note"),
    [
        (["1 kg", "2.5 kg", "4 kg", "1 kg"], [1, 2.5, 4, 1], 'numbers of "kg"'),
        (["CHF 1", "CHF 2,5", "CHF 4"], [1, 2.5, 4], 'numbers of "CHF"'),
        (["0:15:00", "26:00:01.5", "1 day, 0:00:02"], [900, 93601.5, 86402], "as seconds"),
        (["12:30 AM", "1:05 pm"], [1800, 47100], "as seconds"),
        (["08:30", "17:05"], [510, 1025], "as minutes if its times are hours and minutes"),
        ([202010, 202011, 202012, 202101, 202102], [18536, 18567, 18597, 18628, 18659], "YYYYMM"),
        (["20140503T000000", "20140504T120000Z"], [16193, 16194.5], None),
        (
            ["2020.10", "2020.11", "2020.12", "2021.01", "2021.02"],
            [18536, 18567, 18597, 18628, 18659],
            "YYYY.MM",
        ),
        (["1 year", "2 years", "5 years"], [1, 2, 5], 'numbers of "year"'),
        (["50 m2", "70 m2", "95 m2"], [50, 70, 95], 'numbers of "m2"'),
        (
            [2014050300, 2014050306, 2014050312, 2014050318, 2014050400],
            [16193 + q / 4 for q in range(5)],
            "DDHH",
        ),
        (["20140503 06:00", "20140504_120000"], [16193.25, 16194.5], None),
        (["01", "02", "12"], [1, 2, 12], None),
        (["001", "002", "003", "004"], [1, 2, 3, 4], None),
        (["31/12/99", "15/01/21"], days((1999, 12, 31), (2021, 1, 15)), None),
        (["Nov-19", "Dec-19", "Jan-20"], days((2019, 11, 1), (2019, 12, 1), (2020, 1, 1)), None),
        (["$3.459", "$3.299"], [3.459, 3.299], None),
    ],
)
def test_values_that_need_no_question_are_read_alike_in_prediction(cells, x, note):
    selection = choose(read(column(*cells))[0], "y")
    assert selection.groups[0].ravel().tolist() == x
    assert selection.encoding.encode([{"x": cell} for cell in cells], "/p").ravel().tolist() == x
    assert [note in caution for caution in selection.cautions] == [True] * bool(note)


@pytest.mark.parametrize(
    "closing",
    [
        "Total,25,110",
        "Insgesamt,25,110",
        ",25,110",
        "Std Dev,2.93,5.85\nMean,4.17,18.33",
        "Mean,4.17,18.33\nSD,2.93,5.85",
        "Min,1,12\nMax,9,28\nMedian,3.5,17\nCount,6,6\nSum,25,110",
        "Variance,8.57,34.27\nRange,8,16",
        "S.D.,2.93,5.85\nS.E.,1.19,2.39",
        "mean,4.167,18.333\n25%,2.25,14.5\n75%,5.5,21",
        "Total,25,110\nAverage,4.2,18.3",
    ],
)
def test_proven_summaries_are_skipped_and_the_fit_says_so(client, closing):
    reply = fitted(client, f"g,x,y\n{LINE}{closing}\n", {}).json()
    assert reply["closed_form"]["parameters"] == pytest.approx([10, 2])
    assert all(
        "Skipped as totals or statistics: line" in warning["message"]
        for warning in reply["warnings"]
    )
    assert reply["warnings"]
    kept = read(f"g,x,y\n{LINE}{closing}\n", keep_rows=["8-"])[0]
    assert len(choose(kept, "y", ["x"]).y) == 7 + closing.count("\n")


def test_totals_of_rounded_values_go_and_rows_that_only_share_their_label_stay():
    for seed in range(60):
        draw = np.random.default_rng(seed)
        rows, decimals, label = (
            draw.integers(3, 60),
            draw.integers(0, 3),
            draw.choice(["Total", "All", "Sum"]),
        )
        exact = draw.uniform(10, 400, (rows, 3))
        for last, outcome in (
            (exact.sum(axis=0), (rows, 0)),
            (draw.uniform(10, 400, 3), (rows + 1, 1)),
        ):
            frame = pd.DataFrame(
                [*exact, last], [*(f"r{row}" for row in range(rows)), label], [*"xzy"]
            )
            table, _ = read(frame.round(decimals).to_csv())
            assert (table.rows, len(table.doubts)) == outcome


def test_random_tables_lose_no_row_and_seldom_draw_a_question():
    asked = 0
    for seed in range(300):
        draw = random.Random(seed)
        top, width, rows = draw.choice([1, 5, 100]), draw.randint(2, 4), draw.choice([6, 12, 50])
        lines = [
            [draw.choice(["All", "Some", "Average"]), *draw.choices(range(top + 1), k=width)]
            for _ in range(rows)
        ]
        table, _ = read(pd.DataFrame(lines, columns=[*"gabcd"][: width + 1]).to_csv(index=False))
        assert table.rows == rows
        asked += bool(table.doubts)
    assert asked <= 15


def test_a_total_needs_neither_a_label_nor_a_place_but_a_doubling_series_has_none():
    assert contents(read(f"g,x,y\nWorld,25,110\n{LINE}")[0])["x"] == X
    table, _ = read("x,y\n" + "".join(f"{2**power},{3 * 2**power}\n" for power in range(12)))
    assert (table.rows, table.doubts) == (12, ())


def test_gaps_that_are_named_and_texts_that_are_kept():
    content = "g;x;y\nEU;-999,0;1\nNA;n.d.;-999\nNA;2,5;3\nAS;:;NA\n"
    table, _ = read(content, na_values=["-999", "n.d."], text_columns=["g"])
    assert contents(table) == {
        "g": ["EU", "NA", "NA", "AS"],
        "x": [None, None, 2.5, None],
        "y": [1, None, 3, None],
    }
    encoding = choose(read("g,y\nEU,1\nNA,2\nEU,4\n", text_columns=["g"])[0], "y").encoding
    assert encoding.encode([{"g": "NA"}], "/p").tolist() == [[1]]


def test_short_rows_are_proven_by_a_last_column_of_another_type():
    table, _ = read("x,y,remark\n1,3\n2,5,late\n4,9\n5,11,early\n")
    assert choose(table, "y", ["x"]).y.tolist() == [3, 5, 9, 11]


def test_rows_of_a_format_without_lines_are_counted():
    content = pd.read_csv(io.StringIO(f"g,x,y\n{LINE}Total,7,24\n")).to_json(orient="records")
    with pytest.raises(InvalidInputError, match="row 7") as caught:
        choose(read(content)[0], "y")
    assert [read(content, **choice.fix["upload"])[0].rows for choice in caught.value.choices] == [
        7,
        6,
    ]


def test_weeks_agree_with_the_iso_calendar():
    mondays = pd.date_range("2014-12-29", periods=400, freq="7D")
    table, _ = read("week,y\n" + "".join(f"{day:%G%V},1\n" for day in mondays))
    assert contents(table)["week"] == days(*((day.year, day.month, day.day) for day in mondays))


def test_long_codes_that_never_repeat_are_left_out_without_a_question():
    table, _ = read(
        "parcel,x,y\n"
        + "".join(f"0{526_301_100 + 977 * row},{row % 7},{row % 5}\n" for row in range(30))
    )
    assert "identifier" in choose(table, "y").left_out["parcel"]


def test_nobody_was_born_in_the_future():
    table, _ = read(f"born,y\n15-Mar-{(NOW + 1) % 100},1\n20-Jul-{(NOW + 2) % 100},2\n")
    assert "century" in table.columns[0].doubts[0].reason


@pytest.mark.parametrize("years", [["1990", "2000", "2005"], ["2021", "2020", "2019"]])
def test_years_in_any_steps_are_names(years):
    assert list(contents(read(f"g,{','.join(years)}\na,1.5,2,3\nb,2,3,4.5\n")[0])) == ["g", *years]


def test_values_at_the_ends_of_the_floats_are_not_subtracted():
    assert choose(read("row,y\n1e308,1\n-1e308,2\n,3\n0,4\n")[0], "y").y.tolist() == [1, 2, 4]


def test_dotted_dates_that_cannot_have_the_day_first_are_asked_about():
    content = column("01.13.2020", "45.01.20")
    table, _ = read(content)
    fixes = [choice.fix["upload"] for choice in table.columns[0].doubts[0].choices]
    assert fixes == [{"date_order": "mdy"}, {"date_order": "ymd"}]
    assert contents(read(content, **fixes[0])[0])["x"] == [*days((2020, 1, 13)), None]
    assert contents(read(content, **fixes[1])[0])["x"] == [None, *days((2045, 1, 20))]


def test_prose_is_refused_by_name():
    with pytest.raises(InvalidInputError, match="prose"):
        read(
            "Dear all, here is the report for 2024.\n"
            "Sales rose in the north, fell in the south, and held.\nThanks\n"
        )


def test_zeros_and_ones_are_not_subtotals():
    for seed in range(30):
        rng = random.Random(seed)
        rows = "".join(f"{rng.choice('ab')},{rng.randrange(2)}\n" for _ in range(40))
        assert not read(f"g,y\n{rows}")[0].doubts
