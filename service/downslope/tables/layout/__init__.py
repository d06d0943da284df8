"""This package finds the table within a file: its header, and the rows that are not data."""
