"""Label shift: optimal transport between two clouds of points on the probability simplex."""
