type: MulticlassChain
order: null # target columns from first to last, counted from 0
