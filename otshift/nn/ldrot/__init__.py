"""LDROT: a classifier that is adapted to a target without labels."""
