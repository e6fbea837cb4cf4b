"""Parquet: footers, nested types, and reading row groups in bounded memory."""
