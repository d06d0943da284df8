"""From named columns to the design matrix, in training and in prediction alike."""
