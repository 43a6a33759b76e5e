"""The people of a study and their features."""
