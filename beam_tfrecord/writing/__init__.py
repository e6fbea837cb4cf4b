"""From work units to a committed dataset: pieces, exchange, layout and commit."""
