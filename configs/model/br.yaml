type: BinaryRelevance
