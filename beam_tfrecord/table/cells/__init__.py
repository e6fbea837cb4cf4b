"""Single cells: their forms, the strict casts, and their text."""
