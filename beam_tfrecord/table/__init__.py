"""A batch of rows, and its columns as typed values."""
