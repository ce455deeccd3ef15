name: median
samples: 512
seed: 0
