"""From BOLD runs to connectomes: the interfaces, their workflow, and the command's jobs."""
