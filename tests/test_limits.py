from types import SimpleNamespace

import pytest

from crfbench.errors import UserError
from crfbench.support import limits

GB = 10**9


def version_2(limit, used):
    stat = f"anon 5\nactive_file {GB // 4}\ninactive_file {GB // 4}\n"
    return {"memory.max": limit, "memory.current": used, "memory.stat": stat}


def version_1(limit, used):
    stat = f"inactive_file 7\ntotal_active_file 0\ntotal_inactive_file {GB // 2}\n"
    return {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": used, "memory.stat": stat}


@pytest.mark.parametrize(
    ("listing", "groups", "free"),
    [
        (None, {}, 8),
        ("0::/\n", {"": version_2("max", GB)}, 8),
        ("0::/\n", {"": version_2(2 * GB, GB)}, 1.5),
        ("0::/\n", {"": version_2(12 * GB, GB)}, 8),
        ("0::/\n", {"": version_2(GB, 2 * GB)}, 0),
        ("0::/job/step\n", {"job": version_2(4 * GB, 2 * GB), "job/step": version_2(5 * GB, GB)}, 2.5),
        ("5:cpu,cpuacct:/\n4:memory:/docker/a1\n0::/\n", {"memory": version_1(3 * GB, GB)}, 2.5),
        ("4:memory:/\n", {"memory": version_1(2**63 - 4096, GB)}, 8),
    ],
)
def test_free_memory_keeps_within_a_containers_limit(tmp_path, monkeypatch, listing, groups, free):
    machine = SimpleNamespace(total=16 * GB, available=8 * GB)
    monkeypatch.setattr(limits.psutil, "virtual_memory", lambda: machine)
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "listing")
    monkeypatch.setattr(limits, "_CGROUP_MOUNT", tmp_path)
    if listing:
        (tmp_path / "listing").write_text(listing)
    for folder, files in groups.items():
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / folder / name).write_text(str(content))

    assert limits.memory_available() == free * GB
    with pytest.raises(UserError, match=f"needs about 9.0 GB of memory, and {free:.1f} GB is free"):
        limits.require_memory(9 * GB, "This")
