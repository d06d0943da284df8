import csv
import gzip
import io
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from downslope.errors import DownslopeError, InvalidInputError
from downslope.tables.formats import text
from tests.tables.samples import choose, contents, expected, houses, read

HOUSES = houses()
CLEAN = HOUSES.to_csv(index=False, lineterminator="\n")
HEADER, *ROWS = CLEAN.splitlines()


def written(frame=HOUSES, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def lines(*parts):
    return "\n".join(parts) + "\n"


def priced(spell, **options):
    return written(
        HOUSES.assign(price=[spell(f"{price:,.2f}") for price in HOUSES["price"]]), **options
    )


def signed(spell):
    return written(
        HOUSES.assign(change=[spell(-value) if value < 0 else value for value in HOUSES["change"]])
    )


def total_of(frame, label):
    return f",{label}," + ",".join(
        f"{frame[name].sum():.2f}" for name in ("area", "change", "price")
    )


SPELLINGS = {
    "clean": CLEAN,
    "tabs": written(sep="\t"),
    "pipes": written(sep="|"),
    "semicolons": written(sep=";"),
    "decimal commas": written(sep=";", decimal=","),
    "quoted decimal commas": written(decimal=","),
    "spaces": written(sep=" "),
    "spaces and decimal commas": written(sep=" ", decimal=","),
    "aligned": lines(
        *("".join(f"{cell:>14}" for cell in row.split(",")) for row in [HEADER, *ROWS])
    ),
    "thousands commas": priced(str),
    "thousands points": priced(
        lambda p: p.translate(str.maketrans(",.", ".,")), sep=";", decimal=","
    ),
    "thousands spaces": priced(
        lambda p: p.translate(str.maketrans(",.", "\u202f,")), sep=";", decimal=","
    ),
    "thousands apostrophes": priced(lambda p: p.replace(",", "'"), sep=";"),
    "currency": priced(lambda p: f"${p}"),
    "brackets": signed(lambda value: f"({value})"),
    "minus sign": signed(lambda value: f"−{value}"),
    "trailing minus": signed(lambda value: f"{value}-"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": written(sep="\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("é", "e\u0301", 1),
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no final line end": CLEAN.rstrip(),
    "dos end of file": CLEAN + "\x1a",
    "sep line": "sep=;\n" + written(sep=";"),
    "title": "House sales, by city\n\n" + CLEAN,
    "padded title": "House sales,,,,\nExported:,2024-01-31,,,\nRows,24,,,\n,,,,\n" + CLEAN,
    "title over spaces": "House sales of the year 2021 and after\n" + written(sep=" "),
    "units": lines(HEADER, ",,m²,%,EUR", *ROWS),
    "group names": ",Place,Size,,Money\n" + CLEAN,
    "comments": lines(
        "# exported, by hand",
        '# 5" disks',
        HEADER,
        *ROWS[:3],
        "# checked, 2021",
        *ROWS[3:],
        "# end",
    ),
    "commented header": "# sales\n# " + CLEAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "empty rows": lines(
        "", HEADER, "", *ROWS[:3], ",,,,", "   ", " , , , , ", *ROWS[3:], ",,,,", ""
    ),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows only": lines(HEADER, *(row + ",," for row in ROWS)),
    "trailing separator on the header only": lines(HEADER + ",", *ROWS),
    "leading separators": lines(*("," + row for row in [HEADER, *ROWS])),
    "padding": CLEAN.replace(",", " , "),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "space before quotes": written(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "total": CLEAN + "Total,,1,2,3\n",
    "unlabelled total": CLEAN + f",,{HOUSES['area'].sum():.2f},,{HOUSES['price'].sum():.2f}\n",
    "total above": lines(HEADER, total_of(HOUSES, "All"), *ROWS),
    "total with more words": lines(HEADER, *ROWS, total_of(HOUSES, "Total sales")),
    "subtotals": lines(
        HEADER,
        *ROWS[:9],
        total_of(HOUSES[:9], "North Total"),
        *ROWS[9:],
        total_of(HOUSES[9:], "South Total"),
    ),
    "subtotals above": lines(
        HEADER,
        total_of(HOUSES[:9], "Subtotal"),
        *ROWS[:9],
        total_of(HOUSES[9:], "Subtotal"),
        *ROWS[9:],
    ),
    "markdown": lines(
        *(f"| {row.replace(',', ' | ')} |" for row in [HEADER, "---,:---,---:,---,---", *ROWS])
    ),
    "footnote under spaces": written(sep=" ") + "Source: the land registry\n",
    "levels in other spellings": CLEAN.replace("Lyon", "LYON", 1)
    .replace("Lyon", "Ｌｙｏｎ", 1)
    .replace("Malmö", "Malmö.", 1)
    .replace("San José", "San\xa0José", 1),
    "footnotes": CLEAN + "\nSource: the land registry\nProvisional figures\n",
    **{
        f"dates {pattern}": written(date_format=pattern)
        for pattern in (
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%m/%d/%y",
            "%Y/%m/%d",
            "%d-%b-%y",
            "%B %d, %Y",
        )
    },
}


@pytest.fixture(params=[text.BLOCK_BYTES, 450], ids=["one block", "many blocks"])
def block_size(request, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", request.param)


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_clean_table(name):
    table, _ = read(SPELLINGS[name])
    assert contents(table) == expected(HOUSES)
    assert not any(column.doubts or column.left_out_because for column in table.columns)


def test_the_format_says_how_the_file_was_read():
    content = "Sales\n" + written(sep=";", decimal=",", date_format="%d/%m/%Y") + "Total;;1;2;3\n"
    _, found = read(gzip.compress(content.encode("cp1252")), encoding="cp1252")
    assert found.model_dump(exclude_none=True) == {
        "type": "delimited",
        "compression": "gzip",
        "encoding": "cp1252",
        "separator": "semicolon",
        "decimal": "comma",
        "date_order": "dmy",
        "header_row": 2,
        "notes": [
            "Skipped 1 row of titles, comments or units above the data.",
            'Skipped as totals or statistics: line 27 ("Total").',
        ],
    }


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("1,3\n2,5\n", {"column_1": [1, 2], "column_2": [3, 5]}),
        ("0,1\n1,3.5\n", {"column_1": [0, 1], "column_2": [1, 3.5]}),
        ("1,5;2,5\n3,5;4\n", {"column_1": [1.5, 3.5], "column_2": [2.5, 4]}),
        ("a,1\nb,2\na,4\n", {"column_1": ["a", "b", "a"], "column_2": [1, 2, 4]}),
        ("NA,NA\n1,\n2,5\n3,7\n", {"column_1": [None, 1, 2, 3], "column_2": [None, None, 5, 7]}),
        ("Readings\n1 3\n2 5\n", {"column_1": [1, 2], "column_2": [3, 5]}),
        ("# note\n1 3\n2 5\n", {"column_1": [1, 2], "column_2": [3, 5]}),
        ("# x y\n1.0e+00 3\n2 5\n", {"x": [1, 2], "y": [3, 5]}),
        ("#,y\n1,3\n2,5\n", {"#": [1, 2], "y": [3, 5]}),
        ("Run 12, final\nx,y\n1,3\n", {"x": [1], "y": [3]}),
        ("a;?\nb;1\nc;2\nd;\n", {"column_1": ["a", "b", "c", "d"], "column_2": [None, 1, 2, None]}),
        ("a|-8,5\nb|0,25\n", {"column_1": ["a", "b"], "column_2": [-8.5, 0.25]}),
        ("x,y\n1,3\n", {"x": [1], "y": [3]}),
        ("x,x,\n1,3,\n", {"x": [1], "x_2": [3]}),
        ("a,b\nu,v\nw,v\n", {"a": ["u", "w"], "b": ["v", "v"]}),
        ('"x" "y"\n"1" 4 3\n"2" 6 5\n', {"column_1": [1, 2], "x": [4, 6], "y": [3, 5]}),
        (
            "land,2019,2020\na,1.5,3\nb,2,5\n",
            {"land": ["a", "b"], "2019": [1.5, 2], "2020": [3, 5]},
        ),
        ("0,1,2\n0.5,1.5,2.5\n", {"0": [0.5], "1": [1.5], "2": [2.5]}),
        ("floor area  rent\n30.5        400\n", {"floor area": [30.5], "rent": [400]}),
        (
            "road\tcars\nRoute 66\t5\nRoute 1\t7\n",
            {"road": ["Route 66", "Route 1"], "cars": [5, 7]},
        ),
        ('size,y\n5" disk,1\n"a\n""b"", c",2\n', {"size": ['5" disk', 'a\n"b", c'], "y": [1, 2]}),
        ("tag,y\n#12,1\n#N/A,2\n#a,3\n", {"tag": ["#12", None, "#a"], "y": [1, 2, 3]}),
        (
            "x,y\n?,#DIV/0!\n NA ,-\n1,n/a\n2,3\n",
            {"x": [None, None, 1, 2], "y": [None, None, None, 3]},
        ),
        (
            "g,y\nNone,1\nTotal,2\nNone,3\nTotal,4\n",
            {"g": ["None", "Total"] * 2, "y": [1, 2, 3, 4]},
        ),
        ("x,y\n1.234,5\n2.345,6\n", {"x": [1.234, 2.345], "y": [5, 6]}),
        ("x;y\n1,234;0,5\n2,345;6\n", {"x": [1.234, 2.345], "y": [0.5, 6]}),
        ("x;y\n1.234;0,5\n2.345;6\n", {"x": [1234, 2345], "y": [0.5, 6]}),
        ("x,y\n03.04.2020,5\n", {"x": [18355], "y": [5]}),
        ("x;y\n45%;1\n-0,7 %;2\n0;3\n", {"x": [0.45, -0.007, 0], "y": [1, 2, 3]}),
        (
            "1,5|a|2,5\n3,5|b|4,5\n",
            {"column_1": [1.5, 3.5], "column_2": ["a", "b"], "column_3": [2.5, 4.5]},
        ),
        ("Sales, north\ng y\na 1,5\nb 2,5\na 4,5\n", {"g": ["a", "b", "a"], "y": [1.5, 2.5, 4.5]}),
        ("g,y\nRED,1\nRED,2\nred,3\nred,4\nred ,5\n", {"g": ["red"] * 5, "y": [1, 2, 3, 4, 5]}),
        ("x,y\n1,2 000\n3,4 500\n", {"x": [1, 3], "y": [2000, 4500]}),
        ("Sales, north\ng,y\na,1\nb,2\na,3\n", {"g": ["a", "b", "a"], "y": [1, 2, 3]}),
        ("x,y\nJan-20,1\nFeb-20,2\n", {"x": [18262, 18293], "y": [1, 2]}),
        (
            "a 335,03 126,37 b\nc 725,42 424,22 d\na 312,02 -0,02 b\n",
            {
                "column_1": [*"aca"],
                "column_2": [335.03, 725.42, 312.02],
                "column_3": [126.37, 424.22, -0.02],
            }
            | {"column_4": [*"bdb"]},
        ),
        ("[m],[kg]\n1,5\n", {"[m]": [1], "[kg]": [5]}),
        ("PAR1,PAR2\n1,5\n", {"PAR1": [1], "PAR2": [5]}),
    ],
)
def test_small_layouts(content, columns):
    assert contents(read(content)[0]) == columns


@pytest.mark.parametrize(
    ("content", "cause", "option", "x"),
    [
        (
            'x,y\n"1,234",5\n"2,345",6\n',
            '"1,234" in row 1 (line 2)',
            {"decimal": "point"},
            [1234, 2345],
        ),
        ("x;y\n7;5\n2,345;6\n", '"2,345" in row 2 (line 3)', {"decimal": "comma"}, [7, 2.345]),
        ("x;y\n1.234;5\n2.345;6\n", '"1.234"', {"decimal": ","}, [1234, 2345]),
        ("x,y\n03/04/2020,5\n", '"03/04/2020"', {"date_order": "mdy"}, [18325]),
        ("x,y\n20-04-03,5\n", '"20-04-03"', {"date_order": "ymd"}, [18355]),
        ("x,y\n1,2\n3,4,5\n6,7\n", "line 3 has 3 fields", {"skip_rows": [3]}, [1, 6]),
        ("x,y,\n1,2,\n3,4,5\n6,7,\n", "line 3 has 3 fields", {"skip_rows": [3]}, [1, 6]),
        ('x,y\n"a\nb",1\nc,2,3\nd,4\n', "line 4 has 3 fields", {"skip_rows": [4]}, ["a\nb", "d"]),
        ("x y z\n1 2 3\n4 5\n6 7 8\n", "line 3 has 2 fields", {"skip_rows": [3]}, [1, 6]),
        ("x,y\n1,2\n".encode("utf-16-le"), "UTF-16", {"encoding": "utf-16-le"}, [1]),
    ],
)
def test_a_refusal_names_the_place_and_the_option_that_settles_it(content, cause, option, x):
    with pytest.raises(InvalidInputError, match=f"{re.escape(cause)}.*{next(iter(option))}="):
        choose(read(content)[0], "y")
    assert contents(read(content, **option)[0])["x"] == x


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("x,y\n", r"no rows of data\. Check that the export finished\.$"),
        ("Sales, north\n1.5,2,3\n4.5,5,6\n", "skip_rows=1 if that line is a title"),
        (CLEAN.replace("\n", ""), "not -d"),
        ("x,y\n1,5,2,5\n2,5,3,5\n", "line 2 has 4 fields"),
        ("x,y\n1,2,5\n2,4,5\n", "line 2 has 3 fields"),
        ("x,y\n1,2\n3,4,5\n6,7,8\n", "line 3 has 3 fields"),
        ('g,y\na,1\n"b,2\nc,3\n', "line 3 opens a quote"),
        ('g,y\na,1\n"b,2\nc,3\n"d",4\n', "line 3 opens a quote"),
        ("<!DOCTYPE html>\n<p>Sign in</p>\n", "a web page"),
    ],
)
def test_broken_files_are_refused(content, message):
    with pytest.raises(InvalidInputError, match=message):
        read(content)


def test_options_override_what_would_be_found():
    assert contents(read("7,8\n1,2\n", header_row=1)[0]) == {"7": [1], "8": [2]}
    assert contents(read("a,b\nc,d\n", header_row=0)[0])["column_1"] == ["a", "c"]
    assert contents(read("zip,y\n01,2\n02,3\n", text_columns=["ZIP"])[0])["zip"] == ["01", "02"]
    assert contents(read("a b;c\n1 2;3\n", separator=" ")[0]) == {"a": [1], "b;c": ["2;3"]}
    with pytest.raises(InvalidInputError, match="sheet does not apply"):
        read(CLEAN, sheet="Sales")
    with pytest.raises(InvalidInputError, match="no encoding"):
        read(CLEAN, encoding="punycode")


@pytest.mark.parametrize(
    "content", ["g,y\na,oops\nb,2\na,3\n", ",g,y\n0,a,oops\n1,b,2\n2,a,3\n", "x,y\n1,oops\n2,2\n"]
)
def test_a_stray_word_in_the_first_row_does_not_make_it_the_header(content):
    with pytest.raises(InvalidInputError, match=r'row 1 \(line 2\) has "oops"'):
        choose(read(content)[0], "y")


def test_a_header_that_looks_like_data_can_be_named():
    content = "land,2020\na,1\nb,2\na,4\n"
    with pytest.raises(InvalidInputError, match="header_row"):
        choose(read(content)[0], "2020")
    assert choose(read(content, header_row=1)[0], "2020").y.tolist() == [1, 2, 4]


@pytest.mark.usefixtures("block_size")
def test_what_comes_late_in_a_file_counts_as_much_as_what_comes_first():
    early = lines(*(f"{row};{row};{row};a" for row in range(1, 1200)))
    table, found = read(f"x;y;z;g\n{early}1.234;2,5;oops;é\n".encode("cp1252"))
    assert [column[-1] for column in contents(table).values()] == [1234, 2.5, None, "é"]
    assert found.encoding == "cp1252"
    with pytest.raises(InvalidInputError, match=r'"z".*row 1200 \(line 1201\) has "oops"'):
        choose(table, "y")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("words", [["São Paulo", "€"], ["€", "Zürich", "½"], ["m²", "ÅÄÖ"]])
def test_symbols_do_not_sway_the_encoding(words, encoding):
    assert (
        contents(read(lines("g,y", *(f"{word},412" for word in words)).encode(encoding))[0])["g"]
        == words
    )


@pytest.mark.usefixtures("block_size")
@pytest.mark.parametrize("shift", range(3))
def test_a_long_line_may_be_cut_inside_a_character(shift):
    level = "x" * shift + "東京" * 400
    assert contents(read(f'[{{"g": "{level}", "y": 1}}]')[0])["g"] == [level]


@pytest.mark.parametrize("mark", ".,")
def test_floats_are_correctly_rounded(mark):
    bits = np.random.default_rng(0).integers(1, 0x7FF0 << 48, 2000)
    numerals = [repr(value) for value in bits.view(np.float64).tolist()] + [
        "0.1000000000000000124900090270330"
    ]
    table, _ = read(lines("x;y", *(f"{numeral};1".replace(".", mark) for numeral in numerals)))
    assert contents(table)["x"] == [float(numeral) for numeral in numerals]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.sampled_from(["1", "-2.5", "3e2", "", "x", ",", ",", "\n", "1,2\n", "4,.5\n", "6,7\n"]),
        max_size=8,
    )
)
def test_the_fast_paths_agree_with_the_csv_module(scraps):
    content = "x,y\n" + "0.5,1\n" * 9 + "".join(scraps) + "\n8,9\n"

    def outcome(content):
        try:
            table, _ = read(content)
        except InvalidInputError as error:
            return error.detail
        return contents(table), table.columns

    assert outcome(content) == outcome(
        content + "# A comment sends the block through the csv module.\n"
    )


WORDS = st.sampled_from(
    ["red", "dark blue", "a,b", "c;d", 'say "hi"', "two\nlines", "Zoë", "x\ty", "#ff0", "東京"]
)
NUMBERS = st.integers(-(10**6), 10**6).map(lambda cents: cents / 100)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    rows=st.lists(st.tuples(WORDS, NUMBERS, st.none() | NUMBERS, NUMBERS), min_size=2, max_size=8),
    order=st.permutations(range(4)),
    delimiter=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n"]),
    above=st.lists(
        st.sampled_from(["", "Report", "# a, b; c", "Made by: the lab, 2024", "sales;north"]),
        max_size=3,
    ),
    trailing=st.integers(0, 2),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_the_csv_module_writes_is_read_back(
    rows, order, delimiter, mark, quoting, ending, above, trailing, encoding
):
    names = ["colour", "x", "net weight", "y"]
    out = io.StringIO()
    out.writelines(line + ending for line in above)
    writer = csv.writer(out, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    for row in [names, *rows]:
        cells = [repr(cell).replace(".", mark) if isinstance(cell, float) else cell for cell in row]
        writer.writerow([cells[at] for at in order] + [""] * trailing)
    table, _ = read(out.getvalue().encode(encoding))
    assert contents(table) == dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


SCRAPS = [
    *',;\t|\n\n\n\r "#.-/:[{\0é',
    "1",
    "23",
    "4.5",
    "x",
    "y",
    "NA",
    "inf",
    "sep=",
    "Total",
    "1/2/2020",
    "true",
]
SCRAPS += ["%", "---", "All", "date", "43861", "20200131"]


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(SCRAPS), max_size=40).map("".join), st.sampled_from([None, 0, 2]))
def test_any_text_gives_finite_arrays_or_a_clear_error(content, header_row):
    try:
        table, _ = read(content, header_row=header_row)
        selection = choose(table, table.columns[-1].name)
    except DownslopeError as error:
        outcome = error.detail.isprintable() and error.status == 422
    else:
        outcome = np.isfinite(np.column_stack([*selection.groups, selection.y])).all()
    assert outcome
