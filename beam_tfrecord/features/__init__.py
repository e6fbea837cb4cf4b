"""Source columns to feature columns: inference, casts, fitting, splits and groups."""
