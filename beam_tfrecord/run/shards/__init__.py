"""From staged pieces to shards."""
