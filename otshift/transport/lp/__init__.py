"""The linear programme: column generation and the network simplex, in numpy and numba."""
