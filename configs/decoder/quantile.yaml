name: quantile
level: 0.9
samples: 512
seed: 0
