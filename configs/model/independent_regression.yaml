type: IndependentRegression
