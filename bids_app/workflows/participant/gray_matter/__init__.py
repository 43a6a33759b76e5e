"""From tissue maps to maps on one grid: the interfaces, their workflow, and the command's jobs."""
