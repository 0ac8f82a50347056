"""Datasets, and the checks that make them safe to compute on."""
