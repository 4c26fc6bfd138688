"""Linear algebra, elementary functions, random numbers and tolerances."""
