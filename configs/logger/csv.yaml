_target_: lightning.pytorch.loggers.CSVLogger
save_dir: null # the output folder
name: logs
