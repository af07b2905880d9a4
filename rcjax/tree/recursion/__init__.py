"""The recursion on the infinite regular tree: its fixed points, thresholds and phases."""
