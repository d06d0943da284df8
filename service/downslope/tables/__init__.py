"""Files and records to numeric columns: `formats` give a grid, `layout` finds the table in it, `values` reads it."""
