"""The passes that make up a run."""
