type: PairwiseRank
surrogate: logistic # or exponential, hinge
weight: per_pair # or uniform
