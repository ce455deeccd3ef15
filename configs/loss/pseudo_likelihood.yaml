type: PseudoLikelihood
