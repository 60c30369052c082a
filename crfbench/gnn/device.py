"""The device that networks run on, and torch's settings while they do."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from threadpoolctl import threadpool_limits

from crfbench.errors import UserError
from crfbench.spec import Runtime

_VISIBLE_CARDS = "CUDA_VISIBLE_DEVICES"


def require_device(name: str) -> None:
    """Only the name is checked, since the card may be on another machine."""
    kind, colon, number = name.partition(":")
    if kind != "cuda" or (colon and not number.isdecimal()):
        raise UserError(f"Unknown device '{name}'. Use cpu, cuda or cuda:N.")


def require_card(device: str) -> None:
    """Refuse a device that this machine lacks."""
    count = torch.cuda.device_count()
    index = int(device.partition(":")[2] or 0)
    if index >= count:
        raise UserError(
            f"There is no device {device}: torch {torch.__version__} finds {count} GPUs. Use --device cpu."
        )


def card_environments(device: str) -> list[dict[str, str]]:
    """For each card that `device` allows, the variables that confine a new process to it."""
    if device != "cuda":
        return [{}]
    count = torch.cuda.device_count()
    listed = os.environ.get(_VISIBLE_CARDS)
    cards = listed.split(",")[:count] if listed else map(str, range(count))
    return [{_VISIBLE_CARDS: card.strip()} for card in cards]


def card_name(device: str) -> str:
    return torch.cuda.get_device_name(device)


def synchronize(device: str) -> None:
    """Wait for the device. A GPU works on after a call has returned, so a timing must end with this."""
    if device != "cpu":
        torch.cuda.synchronize(device)


def take_peak_bytes(device: str) -> int:
    """The most that tensors have held on a GPU since the last call."""
    torch.cuda.init()
    peak = torch.cuda.max_memory_allocated(device)
    torch.cuda.reset_peak_memory_stats(device)
    return peak


@contextmanager
def reproducibly(seed: int, runtime: Runtime) -> Iterator[None]:
    """Seed torch and fix its threads, and put both back afterwards.

    Weight decay drives unused weights into denormal numbers, on which some processors are a hundred
    times slower, so those count as 0 meanwhile. NumPy's BLAS keeps to one thread, as its others would
    spin on the cores that torch and the kernels need.
    """
    threads_before = torch.get_num_threads()
    device = torch.device(runtime.device)
    gpus = [] if device.type == "cpu" else [device]
    one_blas_thread = threadpool_limits(1, "blas") if runtime.threads > 1 else nullcontext()
    with one_blas_thread, torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        torch.set_num_threads(runtime.threads)
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(False)
            torch.set_num_threads(threads_before)
