type: ClassifierChain
order: null # label columns from first to last, counted from 0; or search
hidden: 0 # units of a layer over the features and the earlier labels
memory: null # a label sees only this many labels before it
edges: null # or only its parents: [[parent, child], ...] in label columns
