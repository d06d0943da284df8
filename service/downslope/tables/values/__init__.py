"""What cells mean: numbers, dates, booleans and levels."""
