"""The jobs that the driver runs."""
