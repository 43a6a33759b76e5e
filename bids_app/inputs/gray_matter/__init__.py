"""Gray-matter maps, before and after the participant level."""
