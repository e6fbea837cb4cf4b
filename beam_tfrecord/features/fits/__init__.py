"""What ops learn from the training rows: how it is counted, and how a dataset stores it."""
