"""Folders in which a log or a manifest, and not the listing, says which files count."""
