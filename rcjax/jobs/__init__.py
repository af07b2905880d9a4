"""The public ensemble jobs on a graph: coupling times, sampling and perfect samples."""
