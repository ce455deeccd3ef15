"""Start the processes that `trainer` asks for, or join those that torchrun or SLURM started."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from torch import distributed

from mlchain.errors import InputError
from mlchain.team import Team

RENDEZVOUS = "MLCHAIN_RENDEZVOUS"  # an `init_method` of torch.distributed
_GRACE_SECONDS = 3


@contextmanager
def launch(
    settings: dict[str, Any] | None, check: Callable[[], None] | None = None
) -> Iterator[Team]:
    """`settings` are the arguments of a Lightning trainer. Each process runs the same command.

    `check` may refuse a job of several processes before any is started.
    """
    if settings is None:
        _check_alone()
        yield Team()
        return
    from lightning.pytorch.utilities import rank_zero_only

    from mlchain.training.trainers import make_trainer, quiet

    with quiet():
        trainer = make_trainer(settings | {"logger": False})
    team = Team(trainer.global_rank, trainer.world_size, trainer.strategy.root_device)
    if team.size == 1:
        _check_alone()
        # Or loggers stay silent in every SLURM task but the first.
        rank_zero_only.rank = 0  # type: ignore[attr-defined]
        yield team
        return
    if HydraConfig.get().mode == RunMode.MULTIRUN:
        raise InputError("--multirun gives each job one process. Set trainer.devices=1.")
    if check:
        check()
    with ExitStack() as stack:
        if not team.is_first:
            stack.enter_context(redirect_stdout(stack.enter_context(open(os.devnull, "w"))))
        try:
            with quiet():
                _connect(trainer, stack)
            yield team
            team.disband()
        except (InputError, OSError, RuntimeError) as error:
            is_lost = isinstance(error, distributed.DistError) or "/gloo/" in str(error)
            if not team.is_first:  # most errors strike all, and the first then speaks for them
                time.sleep(0 if is_lost else _GRACE_SECONDS)
            if is_lost:
                raise InputError("Another process of this run has stopped.") from error
            raise


def _check_alone() -> None:
    """SLURM's tasks may be separate jobs on purpose. Those of torchrun would repeat each other."""
    if "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1":
        raise InputError("torchrun started several processes. Add trainer=ddp to share the work.")


def _connect(trainer: Any, stack: ExitStack) -> None:
    strategy = trainer.strategy
    cluster, launcher = strategy.cluster_environment, strategy.launcher
    if trainer.num_nodes == 1:  # then nothing need listen on the network
        for library in ("GLOO", "NCCL"):
            loopback = "lo0" if sys.platform == "darwin" else "lo"
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", loopback)
        if not cluster.creates_processes_externally:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="mlchain-"))
            os.environ.setdefault(RENDEZVOUS, (Path(folder) / "store").as_uri())
    stack.callback(_end, launcher)
    launcher.launch(trainer.accelerator.setup_device, strategy.root_device)
    os.environ |= {"MASTER_ADDR": cluster.main_address, "MASTER_PORT": str(cluster.main_port)}
    distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if strategy.root_device.type == "cuda" else "gloo",
        os.environ.get(RENDEZVOUS, "env://"),
        rank=trainer.global_rank,
        world_size=trainer.world_size,
    )


def _end(launcher: Any) -> None:
    """Leave no process behind. Lightning kills this one if it sees that another has failed."""
    children = launcher.procs.copy()
    launcher.procs.clear()
    for child in children:
        child.kill()
        child.wait()
