type: Stacking
folds: 5
