"""CSV: working out how a file is written, and reading any stretch of it."""
