"""From a scikit-learn classifier to probabilities that it did not learn by heart."""
