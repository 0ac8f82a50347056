"""Optimal transport with a proof. Knows weights and costs, not datasets."""
