"""The commands that run and end: check, test, scan and expire."""
