"""Files and records to numeric columns, and named columns to a design matrix."""
