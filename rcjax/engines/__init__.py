"""Connectivity: replaying a stream of edge updates, and labelling clusters.

The engines know nothing of p, q or randomness. `xla` is plain JAX and the oracle for `compiled`,
whose scalar kernels run on every CPU core or on a CUDA device. Their results are identical.
"""
