"""Issuing, rotating and serving certificates."""
