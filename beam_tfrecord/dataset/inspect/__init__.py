"""Looking into a dataset: statistics, checks and export."""
