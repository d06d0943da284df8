"""This package decides what cells mean: numbers, dates, booleans or the levels of a category."""
