_target_: lightning.pytorch.loggers.TensorBoardLogger
save_dir: null # the output folder
name: logs
