"""Trees of linear classifiers over very many labels or classes: growing, fitting and searching."""
