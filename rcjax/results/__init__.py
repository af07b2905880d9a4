"""Statistics of finished or partial runs."""
