"""Sinkhorn and stochastic solvers, and passes over the cost, in torch on any device."""
