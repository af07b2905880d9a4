"""Exact answers on the complete graph with n vertices."""
