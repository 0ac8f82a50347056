"""The class shares of a target that has no labels, if only those shares have changed."""
