"""Rules: how high the loss may rise within a confidence set. One a file."""
