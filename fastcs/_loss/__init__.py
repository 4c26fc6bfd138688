"""The loss of the rows so far: stored rows, their coordinates, exact passes and Taylor models."""
