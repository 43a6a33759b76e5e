"""Gray-matter maps on one grid."""
