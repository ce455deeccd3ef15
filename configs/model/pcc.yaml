type: ClassifierChain
order: null # label columns from first to last, counted from 0
hidden: 0 # units of a layer over the features and the earlier labels
