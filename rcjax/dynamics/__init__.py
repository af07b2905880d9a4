"""Markov chains as pure `init` and `step` functions, for one chain or one pair."""
