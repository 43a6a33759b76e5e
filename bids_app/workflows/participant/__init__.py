"""The participant level: from scans to features, through nipype."""

import os

# Without these, nipype asks a server for its latest version.
os.environ.update(NIPYPE_NO_ET="1", NO_ET="1")
