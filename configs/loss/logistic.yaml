type: Logistic
