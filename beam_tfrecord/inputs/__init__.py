"""Files to segments, and a segment to Arrow batches. Each format is a module or a folder here."""
