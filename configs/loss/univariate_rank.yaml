type: UnivariateRank
surrogate: logistic # or exponential
weight: per_pair # or uniform
