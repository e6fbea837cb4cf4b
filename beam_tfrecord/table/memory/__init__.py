"""A program's own rows as Arrow batches."""
