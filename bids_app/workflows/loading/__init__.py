"""From what users give to a `Study`."""
