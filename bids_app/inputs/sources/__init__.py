"""Finding and reading a dataset's features, of whatever kind."""
