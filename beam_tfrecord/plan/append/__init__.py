"""What an append keeps to, and which files it adds."""
