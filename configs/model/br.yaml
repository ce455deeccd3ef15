type: BinaryRelevance
never_empty: null # f_measure predicts at least one label; null: if every training row has one
