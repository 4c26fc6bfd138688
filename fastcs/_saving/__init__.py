"""What files, pickles and copies share. docs/scaling.md describes the format."""
