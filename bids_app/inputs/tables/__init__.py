"""Tables of features: one row for each person."""
