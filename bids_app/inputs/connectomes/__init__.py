"""Connectomes as the group level finds them: our own and other tools'."""
