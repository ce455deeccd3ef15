defaults:
  - common
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

only: null # a row's name or a list of them
data:
  folder: null # holds the named data sets, instead of a download
  only: null # a data set or a list of them
seed: 0
device: cpu
output: null # a JSON file for the results

# How much worse than the published figure ours may be.
tolerance:
  hamming_loss: 0.005
  subset_zero_one_loss: 0.02
  example_f1: 0.02
  rank_loss: 0.02

# `train` is all that differs from the defaults of `mlchain train`, on every data set alike.
rows:
  # Waegeman et al., JMLR 2014, table 4
  pcc_hamming:
    train: { model: pcc }
    decoder: marginal_mode
    metric: hamming_loss
    published: { scene: 0.0989, yeast: 0.1956, enron: 0.0463 }
  pcc_subset:
    train: { model: pcc }
    decoder: joint_mode
    metric: subset_zero_one_loss
    published: { scene: 0.3487, yeast: 0.7634, enron: 0.8256 }
  pcc_f1:
    train: { model: pcc }
    decoder: f_measure
    metric: example_f1
    published: { scene: 0.7278, yeast: 0.6563, enron: 0.5908 }
  # Dembczynski et al., ICML 2013, table 2
  br:
    train: { model: br }
    decoder: marginal_mode
    metric: hamming_loss
    published: { scene: 0.1051, yeast: 0.2003, enron: 0.0454, medical: 0.0117 }
  lfp:
    train: { model: br }
    decoder: f_measure
    metric: example_f1
    published: { scene: 0.7438, yeast: 0.6502, enron: 0.5686, medical: 0.8127 }
  efp:
    train: { model: efp }
    decoder: f_measure
    metric: example_f1
    published: { scene: 0.7444, yeast: 0.6547, enron: 0.6104, medical: 0.8039 }
  rml:
    train: { model: rml }
    decoder: argmax
    metric: example_f1
    published: { scene: 0.7392, yeast: 0.6478, enron: 0.5769, medical: 0.8063 }
  sml:
    train: { model: sml }
    decoder: argmax
    metric: example_f1
    published: { scene: 0.6850, yeast: 0.6396, enron: 0.5461, medical: 0.6790 }
  # Li et al., ICML 2016, table 2
  lp:
    train: { model: lp }
    decoder: joint_mode
    metric: subset_zero_one_loss
    published: { scene: 0.319 }
  crf:
    train: { model: crf }
    decoder: joint_mode
    metric: subset_zero_one_loss
    published: { scene: 0.312 }
  cbm:
    train: { model: cbm }
    decoder: joint_mode
    metric: subset_zero_one_loss
    published: { scene: 0.303 }
  # Dembczynski and Kotlowski's lecture (2019), which does not state its splits
  ssvm:
    train: { model: ssvm }
    decoder: argmax
    metric: hamming_loss
    published: { scene: 0.101, yeast: 0.202 }
  weighted_br:
    train: { model: br, loss: univariate_rank }
    decoder: ranking
    metric: rank_loss
    published: { emotions: 0.1657, scene: 0.0793, yeast: 0.1736 }
  pairwise_logistic:
    train: { model: br, loss: pairwise_rank }
    decoder: ranking
    metric: rank_loss
    published: { emotions: 0.1743, scene: 0.0861, yeast: 0.1728 }

hydra:
  help:
    header: Train the linear models of published tables, and print our figures beside theirs.
