"""The options of a feature, each in the file that is named for its key."""
