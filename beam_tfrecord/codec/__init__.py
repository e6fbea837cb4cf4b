"""Feature columns to framed records and back."""
