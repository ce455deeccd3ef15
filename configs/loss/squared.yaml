type: Squared
