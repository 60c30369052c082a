import pytest
import torch

from crfbench.gnn import ops
from crfbench.gnn.ops import native, portable


@pytest.fixture(params=["native", "portable", "cuda"])
def device(request, monkeypatch):
    """Each backend on the CPU, and the portable one on a GPU where there is one."""
    if request.param == "cuda":
        return torch.device("cuda")
    monkeypatch.setattr(ops, "_backend", lambda _: native if request.param == "native" else portable)
    return torch.device("cpu")


def pytest_collection_modifyitems(items):
    if not torch.cuda.is_available():
        items[:] = [
            item for item in items if "cuda" not in getattr(getattr(item, "callspec", None), "id", "")
        ]
