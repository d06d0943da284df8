"""One clean table, and the means to read any spelling of it."""

import io
from types import SimpleNamespace

import numpy as np
import pandas as pd

from downslope.features.from_table import from_table
from downslope.features.recipes import Query
from downslope.schemas.datasets import Model, TableFields
from downslope.schemas.tables import ReadOptions
from downslope.settings import Settings
from downslope.tables.read import read_table


def houses(rows=24):
    random = np.random.default_rng(7)
    area = random.uniform(30, 200, rows).round(2)
    return pd.DataFrame(
        {
            "sold": pd.Timestamp("2021-01-05")
            + pd.to_timedelta(random.integers(0, 700, rows), "D"),
            "city": np.resize(["Lyon", "San José", "Malmö"], rows),
            "area": area,
            "change": random.normal(0, 3, rows).round(1),
            "price": (1500 * area + random.normal(0, 9000, rows)).round(2),
        }
    )


def read(content, settings=None, **options):
    raw = content.encode() if isinstance(content, str) else content
    return read_table(io.BytesIO(raw), ReadOptions(**options), settings or Settings())


def choose(table, target, features=None, weights=None, missing="drop", **limits):
    fields = TableFields.model_construct(
        target=target, features=features, weights=weights, missing=missing
    )
    source = from_table(Query(table, fields, Model(), Settings(**limits)))
    groups, y, weights = source.arrays()
    said = {"rows_dropped": [], "doubtful_values": []}
    for notice in source.notices:
        said[notice.code].append(notice.message)
    return SimpleNamespace(
        groups=groups,
        y=y,
        weights=weights,
        target=source.target,
        encoding=source.features.encoding,
        feature_names=source.features.encoding.feature_names,
        rows_dropped=source.rows_dropped,
        dropped_because="".join(said["rows_dropped"]),
        cautions=said["doubtful_values"],
        left_out={column.name: column.reason for column in source.left_out},
    )


def contents(table):
    """Return each column as a plain list, with None for a missing value."""
    return {
        column.name: [
            None if np.isnan(value) else column.levels[int(value)] if column.levels else value
            for value in values.tolist()
        ]
        for column, values in zip(table.columns, table.numbers.T, strict=True)
    }


def expected(frame):
    days = (frame["sold"] - pd.Timestamp("1970-01-01")).dt.days
    return frame.assign(sold=days).to_dict("list")


def saved(write, **options):
    buffer = io.BytesIO()
    write(buffer, **options)
    return buffer.getvalue()
