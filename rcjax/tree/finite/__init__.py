"""Exact answers on a finite tree or unicyclic graph."""
