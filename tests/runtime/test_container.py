import pytest

from gpuboost.runtime import container
from gpuboost.runtime.threads import Threads

GB = 10**9
MACHINE = {"proc/meminfo": "MemAvailable: 8000000 kB\nSwapFree: 0 kB\nHugePages_Total: 0\n"}
LAYOUTS = {
    "version 2, limited above the process's own group": {
        "proc/self/cgroup": "0::/pod/job\n",
        "sys/fs/cgroup/pod/job/cpu.max": "max 100000\n",
        "sys/fs/cgroup/pod/job/memory.max": "max\n",
        "sys/fs/cgroup/pod/cpu.max": "250000 100000\n",
        "sys/fs/cgroup/pod/memory.max": f"{3 * GB}\n",
        "sys/fs/cgroup/pod/memory.stat": f"anon {GB}\nfile {2 * GB}\n",
    },
    "version 1, which shows a container its group as the root": {
        "proc/self/cgroup": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "250000\n",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{3 * GB}\n",
        "sys/fs/cgroup/memory/memory.stat": f"total_cache {2 * GB}\ntotal_rss {GB}\n",
    },
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def of_64_cores_with(files):
        for name, text in (MACHINE | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(container, "ROOT", tmp_path)
    monkeypatch.setattr(container, "cores", container.cores.__wrapped__)
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 64)
    return of_64_cores_with


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_containers_limits_count(machine, layout):
    machine(LAYOUTS[layout])
    assert (Threads().n_threads, Threads(-2).n_threads, Threads(8).n_threads) == (3, 2, 8)
    assert container.free_bytes() == 2 * GB


def test_without_limits_the_machine_counts(machine):
    machine({"proc/self/cgroup": "3:cpu:/\n", "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n"})
    assert (Threads().n_threads, container.free_bytes()) == (64, 8_000_000 * 1024)
