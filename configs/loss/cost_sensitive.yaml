type: CostSensitive
task_loss: f1
