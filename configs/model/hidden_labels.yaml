type: HiddenLabels
layers: 2 # or the label columns of each layer: [[0, 3], [1, 2]]
synthetic: 64 # made-up labels below the first layer
