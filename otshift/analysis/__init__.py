"""Many datasets or many solves: a matrix, a ranking and a permutation test."""
