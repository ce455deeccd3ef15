name: ranking
samples: 512
seed: 0
