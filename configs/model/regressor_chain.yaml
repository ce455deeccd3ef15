type: RegressorChain
components: auto # normals in each link's mixture; auto chooses among 1, 2, 3, 5 and 8
order: null # target columns from first to last, counted from 0
