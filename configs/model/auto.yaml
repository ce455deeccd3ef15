type: Ensemble
task: null # labels or reals; null follows the targets
time_limit: null # seconds, after which the best mixture so far is kept

# The members, cheapest first. Each is tried if the data lies in every range of its `when`.
labels:
  linear_chain:
    model: pcc
  laplace_chain:
    model: pcc
    encoder: kernel
    encoder_options: { kind: laplace }
    when: { density: [0.25, 1], rows: [0, 50000], cells: [0, 4000000] }
  narrow_powerset:
    model: lp
    encoder: kernel
    encoder_options: { width: 0.6 }
    when: { density: [0.25, 1], rows: [0, 20000], label_sets: [2, 300], gaps: [0, 0] }
  focused_chain:
    model: pcc
    focus: 2
    when: { density: [0, 0.25], cells: [0, 4000000] }
  cosine_chain:
    model: pcc
    encoder: kernel
    encoder_options: { unit_rows: true }
    when: { density: [0, 0.25], rows: [0, 50000], cells: [0, 4000000] }
  extra_trees:
    model: extra_trees
    when: { rows: [0, 2500], cells: [0, 1000000], gaps: [0, 0] }
  fewer_trees:
    model: extra_trees
    model_options: { trees: 64 }
    when: { rows: [2501, 50000], cells: [0, 1000000], gaps: [0, 0] }
  rbf_chain:
    model: pcc
    encoder: kernel
    encoder_options: { width: 0.75 }
    when: { rows: [0, 2500], cells: [0, 1000000] }
  laplace_powerset:
    model: lp
    encoder: kernel
    encoder_options: { kind: laplace }
    when: { rows: [0, 2500], label_sets: [2, 100], gaps: [0, 0] }
  mlp_chain:
    model: pcc
    encoder: mlp
    l2: 1
    when: { rows: [5000, .inf], features: [0, 20000] }

reals:
  linear_chain:
    model: regressor_chain
    model_options: { components: 1 }
  extra_trees:
    model: regression_forest
    model_options: { min_samples_leaf: 1, cap: 8 }
    when: { cells: [0, 200000], features: [0, 1024], work: [0, 4000000] }
  smooth_trees:
    model: regression_forest
    model_options: { min_samples_leaf: 3, max_features: 0.33, cap: 8 }
    when: { cells: [0, 1000000], features: [0, 4096], work: [0, 16000000] }
  laplace_process:
    model: gaussian_process
    model_options: { spread: 1, cap: 8 }
    when:
      { rows: [0, 50000], features: [0, 4096], targets: [1, 128], gap_patterns: [1, 16], scales: [0, 8192] }
  smooth_process:
    model: gaussian_process
    model_options: { kind: matern, objective: leave_one_out, cap: 8 }
    when: { rows: [0, 50000], targets: [1, 128], gap_patterns: [1, 4], scales: [0, 2048] }
  log_process:
    model: gaussian_process
    model_options: { kind: matern, spread: 1, warp: true }
    when: { rows: [0, 2500], targets: [1, 128], gap_patterns: [1, 4], scales: [0, 4096] }
  matern_processes:
    model: gaussian_process
    model_options: { kind: matern, spread: 1, shared: false, cap: 8 }
    when: { cells: [0, 8000], features: [0, 4096], targets: [1, 8], work: [0, 2000000] }
  boosted_trees:
    model: boosted_trees
    model_options: { cap: 8 }
    when: { rows: [0, 20000], targets: [1, 16], work: [0, 800000] }
  deep_gaussian:
    model: gaussian
    encoder: mlp
    encoder_options: { hidden: [256, 256, 256], dropout: 0 }
    l2: 0.1
    when: { rows: [2501, 50000], features: [0, 4096], targets: [1, 128] }
  mlp_chain:
    model: regressor_chain
    encoder: mlp
    model_options: { components: 1 }
    l2: 1
    when: { rows: [8192, .inf], features: [0, 20000] }
