"""Finding the arm whose value over a confidence set is the largest."""
