"""The participant level: from scans to features, through nipype."""
