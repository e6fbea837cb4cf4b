"""The dataset folder: its manifest, reading it back, and statistics."""
