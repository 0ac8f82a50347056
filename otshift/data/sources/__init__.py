"""Containers and files, each presented as named columns that come in batches."""
