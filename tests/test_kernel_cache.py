"""Kernels compile once, wherever they are installed, and never outlive their source."""

import os
import platform
import stat
import subprocess
import sys
from importlib import import_module, invalidate_caches

import numpy as np
import pytest
from numba.core.compiler import CompileResult

from crfbench.support import files

KERNELS = """
from crfbench.support.jit import kernel
from toy.between import STEP

@kernel
def stepped(x):
    return x + STEP

def scaling(factor):
    return kernel(lambda x: x * factor)
"""

posix = pytest.mark.skipif(os.name != "posix", reason="Windows has no shared temporary folder")


@pytest.fixture
def fresh(homeless, tmp_path, monkeypatch):
    """Import a package of kernels as a new process would."""
    from crfbench.support import kernel_cache

    (package := tmp_path / "toy").mkdir()
    (package / "__init__.py").touch()
    (package / "kernels.py").write_text(KERNELS)
    (package / "between.py").write_text("from toy import constants\nSTEP = constants.STEP")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]
        for memory in (kernel_cache._imported_by, kernel_cache._imports, kernel_cache._source):
            memory.cache_clear()

    def load(step=1):
        forget()
        (package / "constants.py").write_text(f"STEP = {step}")
        invalidate_caches()
        return import_module("toy.kernels")

    yield load
    forget()


def was_loaded(kernel):
    return bool(kernel.stats.cache_hits) and not kernel.stats.cache_misses


def test_a_kernel_compiles_once_without_a_home(fresh):
    first, second = fresh().stepped, fresh().stepped
    assert first(1) == second(1) == 2
    assert (was_loaded(first), was_loaded(second)) == (False, True)


def test_an_edit_two_imports_away_compiles_it_again(fresh):
    before, after = fresh(step=1).stepped, fresh(step=5).stepped
    assert (before(1), after(1)) == (2, 6)


def test_signatures_and_closures_share_no_file(fresh, homeless):
    for _ in range(2):
        kernels = fresh()
        assert [kernels.stepped(1), kernels.stepped(0.5)] == [2, 1.5]
        assert [kernels.scaling(2)(3), kernels.scaling(3)(3)] == [6, 9]
    assert was_loaded(kernels.stepped)
    assert len(list(homeless.glob("*/kernels/*"))) == 4


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="It names x86-64 processors")
def test_each_processor_has_its_own_code(fresh, tmp_path):
    fresh()
    for name, features in [("x86-64", ""), ("x86-64", "+sse3"), ("nocona", "+sse3"), ("x86-64", "")]:
        target = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
        program = "from toy.kernels import stepped; stepped(1)"
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=os.environ | target, check=True)
    assert len(list(tmp_path.glob("kernels/*"))) == 3


def test_a_file_cut_short_is_replaced(fresh, homeless):
    fresh().stepped(1)
    (file,) = homeless.glob("*/kernels/*")
    file.write_bytes(file.read_bytes()[:100])
    assert fresh().stepped(1) == 2
    assert (again := fresh().stepped)(1) == 2
    assert was_loaded(again)


@pytest.mark.parametrize("method", ["_reduce", "_rebuild"])
@pytest.mark.parametrize("change", ["renamed", "takes other arguments"])
def test_a_kernel_runs_uncached_when_a_private_method_of_numba_changes(fresh, monkeypatch, method, change):
    if change == "renamed":
        monkeypatch.delattr(CompileResult, method)
    else:
        monkeypatch.setattr(CompileResult, method, lambda *, other: None)
    first, second = fresh().stepped, fresh().stepped
    assert first(1) == second(1) == 2
    assert not was_loaded(second)


def test_a_kernel_runs_uncached_when_an_import_from_numba_has_moved(fresh, tmp_path):
    fresh()
    program = """
from numba.core import caching
moved = vars(caching).pop("NullCache")
from toy.kernels import stepped
caching.NullCache = moved  # numba's own compiler imports it too.
print(stepped(1))
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment)
    assert int(printed) == 2
    assert not (tmp_path / "kernels").exists()


@posix
def test_the_temporary_cache_is_private(homeless):
    assert stat.S_IMODE(files.writable_cache().stat().st_mode) == 0o700


@posix
@pytest.mark.parametrize("flaw", ["open to others", "a link", "another's"])
def test_a_temporary_folder_that_is_not_private_is_not_used(fresh, homeless, monkeypatch, flaw):
    if flaw == "another's":
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    (real := homeless / "real").mkdir(mode=0o700)
    folder = homeless / f"crfbench-{os.geteuid()}"
    folder.symlink_to(real) if flaw == "a link" else real.rename(folder)
    if flaw == "open to others":
        folder.chmod(0o777)
    assert fresh().stepped(np.int32(1)) == 2
    assert not list(folder.iterdir())
