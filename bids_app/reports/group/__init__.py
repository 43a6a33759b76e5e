"""The group report. It shows `Layout`, and decides nothing."""
