"""This package turns files, data frames and JSON records into tables of numbers.

`read.read_table`, `read.table_from_frame` and `records.table_from_records` are the ways in. Each
returns a `table.Table`, after these steps:

1. A reader in `formats` splits the input into a grid, within the sizes that `limits` allows.
2. `layout` finds the header, and takes out the rows that are not data.
3. `values` gives each column a type and its numbers. `build` runs this step, column by column.

A fit then looks its columns up with `names`, and asks `doubts` whether it may use them. `extras`
and `spellings` keep what one float for each cell would lose.

The package uses these words:

grid
    The cells of the input by column, before their types are decided.
layout
    Where the table is within a file: its header, and which rows are data.
line, row, position
    A line of the file counts from 1. A row of the grid and a column's position count from 0.
spelled column
    A column that the reader could not take as plain numbers, and so kept as it was written, in
    `Grid.cells`.
value, word
    A value is a cell that is a number, a date or a boolean. A word is any other that is not
    missing.
convention
    A decimal mark or a date order. A column proves one if no other reads as many of its cells.
notation
    A unit, a clock or a century that all the cells of a column are read with.
form
    What the `read_as` option says of a column, such as "serial" or "number".
doubt
    A question that the input leaves open, such as whether 03/04/2020 is in March. It is stored with
    the table, and stops only the fits that depend on it.
reading
    One answer to a doubt, with the upload parameters that select it.
note
    A sentence that tells the user what was skipped or reinterpreted. It stops nothing.
"""
