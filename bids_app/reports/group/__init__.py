"""The group report. It shows `Results`, and decides nothing."""
