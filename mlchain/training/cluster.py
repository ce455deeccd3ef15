"""The processes that torchrun or SLURM started for this job, if either did."""

import os
from typing import Any

from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from mlchain.errors import InputError


def with_layout(settings: dict[str, Any]) -> dict[str, Any]:
    """For `trainer=ddp`, the launcher's numbers in place of `devices=auto` and `num_nodes=1`."""
    if settings.get("strategy") != "ddp" or (launcher := _launcher()) is None:
        return settings
    is_slurm = isinstance(launcher, SLURMEnvironment)
    devices = int(os.environ["SLURM_NTASKS_PER_NODE" if is_slurm else "LOCAL_WORLD_SIZE"])
    layout = {"devices": devices} if settings.get("devices", "auto") == "auto" else {}
    if settings.get("num_nodes", 1) == 1:
        layout["num_nodes"] = launcher.world_size() // devices
    return settings | layout


def shared_environment() -> list[ClusterEnvironment]:
    """The plugins for a job of several processes. One SLURM task starts the others itself."""
    if launcher := _launcher():
        return [launcher]
    return [LightningEnvironment()] if SLURMEnvironment.detect() else []


def check_alone(settings: dict[str, Any]) -> None:
    """Refuse a job of one process where `trainer=ddp` meant it to join a launcher's."""
    if settings.get("strategy") == "ddp" and (launcher := _launcher()):
        launcher.validate_settings(num_devices=1, num_nodes=1)


def _launcher() -> ClusterEnvironment | None:
    if TorchElasticEnvironment.detect():
        return TorchElasticEnvironment()
    if not SLURMEnvironment.detect() or os.environ["SLURM_NTASKS"] == "1":
        return None
    if "SLURM_NTASKS_PER_NODE" not in os.environ:
        raise InputError("Under SLURM, ask for the processes by --ntasks-per-node, not --ntasks.")
    return SLURMEnvironment(auto_requeue=False)  # it would resume from a checkpoint of its own
