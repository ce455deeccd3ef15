name: joint_mode
budget: null # search nodes a row; null fits it to the number of labels
