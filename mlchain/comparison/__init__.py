"""Models and baselines on the same folds."""
