type: Logistic
positive_weight: null # a number, or one for each label; probabilities stay calibrated
