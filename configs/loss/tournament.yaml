type: Tournament
task_loss: subset_zero_one
condensed: null # train on two paths a row; null does unless each node has its own classifier
rounds: 12
