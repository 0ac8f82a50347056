"""How work runs: threads, compiled kernels and the progress bar. Knows nothing of transport."""
