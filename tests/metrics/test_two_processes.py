import json
import os
import subprocess
import sys

import pytest
import torch

from mlchain import metrics

CUTS = (7, 20)  # the first process takes this many of 20 rows, so the second may get none


def evaluate(rows):
    generator = torch.Generator().manual_seed(0)
    scores, noise = torch.rand(2, 20, 4, generator=generator)[:, rows]
    target = (noise < scores).float().where(noise > 0.1, torch.nan)
    scoring = metrics.score_metrics() | {"log_loss": metrics.LogLoss()}
    results = {}
    for name, metric in (metrics.set_metrics() | scoring).items():
        if len(target):
            metric.update(scores if name in scoring else scores > 0.5, target)
        results[name] = metric.compute().item()
    return results


def test_two_processes_give_the_value_of_one(tmp_path):
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    commands = [[sys.executable, __file__, rank, (tmp_path / "store").as_uri()] for rank in "01"]
    processes = [subprocess.Popen(c, stdout=subprocess.PIPE, env=loopback) for c in commands]
    try:
        outputs = [process.communicate(timeout=180)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    expected = pytest.approx(evaluate(slice(None)), rel=1e-12)
    for output in outputs:
        assert json.loads(output.splitlines()[-1]) == [expected] * len(CUTS)


if __name__ == "__main__":
    rank = int(sys.argv[1])
    torch.distributed.init_process_group("gloo", sys.argv[2], rank=rank, world_size=2)
    results = [evaluate(slice(cut, None) if rank else slice(cut)) for cut in CUTS]
    torch.distributed.destroy_process_group()
    print(json.dumps(results))
