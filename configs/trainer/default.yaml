# Arguments of lightning.Trainer. Add any other with +trainer.name=value.
accelerator: auto
devices: 1
precision: 32-true
max_epochs: 200
