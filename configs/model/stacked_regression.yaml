type: StackedRegression
