"""The optimal transport dataset distance: class statistics, class costs, the result."""
