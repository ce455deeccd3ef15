name: mean
samples: 256
seed: 0
