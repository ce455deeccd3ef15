name: marginal_mode
samples: 512
seed: 0
