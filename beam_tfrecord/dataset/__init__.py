"""The dataset folder: its manifest, and the commit that changes it."""
