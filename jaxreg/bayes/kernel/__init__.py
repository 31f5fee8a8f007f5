"""Gaussian processes: the limit of a Bayesian network as it grows infinitely wide (Neal, 1996)."""
