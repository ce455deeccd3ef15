type: SoftmaxMargin
margin: null # a task loss such as f1 or jaccard; null counts the wrong labels
