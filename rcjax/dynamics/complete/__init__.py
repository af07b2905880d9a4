"""Chains on the complete graph, which keep counts or open edges in place of the graph."""
