type: LabelTree
hierarchy: null # {parent: [child, ...]}, or a JSON, YAML or Mulan XML file of that
codes: clustered # or binary: two children a node, in the labels' own order
arity: 64 # the most children of a node
beam_width: 10 # nodes kept a level in the search for the top labels
prune: 0.01 # a node drops the features that move no logit by this much
relevance: 0.8 # how far a feature's correlation with a child eases its penalty; 0 is plain ridge
tf_idf: null # weigh features by rarity and even out the rows' lengths; null does so for bags of words
