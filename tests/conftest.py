import pytest
import torch
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Each core has a test process, beside which a waiting thread can slow a test 50 times.
threadpool_limits(1, "blas")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def without_registered_plugins(monkeypatch):
    monkeypatch.setattr("demotools.plugins.registered", {})
