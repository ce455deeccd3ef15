name: f_measure
beta: 1.0
never_empty: null # predict at least one label; null: if every training row has one
samples: 512
seed: 0
