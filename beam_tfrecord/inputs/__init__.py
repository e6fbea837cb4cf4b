"""Files to segments, and a segment to Arrow batches."""
