"""The calls on the complete graph, which `rc.mean_field` exports."""
