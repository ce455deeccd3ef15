type: Asymmetric
gamma_positive: 0.0
gamma_negative: 4.0
margin: 0.05
