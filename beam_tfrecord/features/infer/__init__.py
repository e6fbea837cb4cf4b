"""What the evidence of all rows decides, and how that is told and stored."""
