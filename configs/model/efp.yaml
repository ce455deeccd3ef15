type: EFP
max_size: null # null takes the largest label set in training
