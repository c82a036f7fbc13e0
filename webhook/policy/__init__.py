"""The policy file format and its loader."""
