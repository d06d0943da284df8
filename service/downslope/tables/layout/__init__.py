"""Where the table is within a file: its header, its first and last rows, and the rows that are not data."""
