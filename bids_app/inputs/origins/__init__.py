"""Which dataset our own features came from, and whether it still holds their scans."""
