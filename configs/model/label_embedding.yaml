type: LabelEmbedding
rank: 32
