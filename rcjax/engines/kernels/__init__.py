"""Scalar kernels: plain functions on the flat arrays of one replica, for a CPU or a GPU."""
