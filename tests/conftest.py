from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from beam_tfrecord.codec import backend

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

PUBLIC_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def public_data():
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public sample files are not beside the checkout")
    return PUBLIC_DATA


@pytest.fixture(params=["native", "python"])
def either_backend(request, monkeypatch):
    """Runs a test on the C kernel and on its Python twins."""
    assert backend.KERNEL is not None, "the C kernel is not built: run `make kernel`"
    monkeypatch.setenv(backend.VARIABLE, request.param)
    return request.param
