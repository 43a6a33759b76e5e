import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from bids_app.learning.runner import Runner


def test_tasks_run_together_on_one_blas_thread_and_return_in_order():
    barrier = threading.Barrier(2)

    def task(item, share):
        barrier.wait(timeout=30)
        pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
        return {"value": share, "threads": {pool["num_threads"] for pool in pools}}

    results = Runner(2).map(task, [3, 0, 2, 1], np.arange(10, 14).take)
    assert [result["value"] for result in results] == [13, 10, 12, 11]
    assert all(result["threads"] <= {1} for result in results)


def test_an_interrupt_waits_for_no_task_and_drops_the_queue():
    release, started, finished = threading.Event(), [], []

    def task(item, share):
        started.append(item)
        if item == 0:
            raise KeyboardInterrupt
        release.wait(timeout=30)
        finished.append(item)

    with pytest.raises(KeyboardInterrupt):
        Runner(2).map(task, range(100))
    assert not finished
    release.set()
    assert len(started) <= 3
