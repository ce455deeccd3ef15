type: EFP
max_size: null # null covers all but the largest 1% of training rows, or 50 if that is fewer
