"""From a plan to a committed dataset, with no Beam."""
