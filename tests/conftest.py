import asyncio
import tempfile
from contextlib import aclosing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from penny.local.models import locate, needs_download
from penny.local.runtime import LocalModels
from penny.paths import model_cache
from tests.support.home import Home
from tests.support.provider import Provider

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture
def provider():
    server = Provider()
    yield server
    server.close()


@pytest.fixture
def home(provider):
    """Configured for the provider, with no daemon yet."""
    home = Home(provider.url)
    yield home
    home.close()


@pytest.fixture
def penny(home):
    return home.start()


@pytest.fixture(scope="session")
def _long_lived():
    server = Provider()
    home = Home(server.url)
    home.provider = server
    yield home.start()
    home.close()
    server.close()


@pytest.fixture
def shared(_long_lived):
    """One daemon for the many tests that do not care what else its store holds. It has a `provider`."""
    _long_lived.provider.reset()
    _long_lived.configure()
    return _long_lived


@pytest.fixture(scope="session")
def gguf():
    """The real 135M model, downloaded and converted on the first run only."""
    model = "SmolLM2-135M-Instruct"

    async def download(folder):
        async with aclosing(LocalModels(Path(folder), model_cache())) as models, models.serve(model, 512):
            pass

    if needs_download(model):
        with tempfile.TemporaryDirectory(prefix="penny") as folder:
            asyncio.run(download(folder))
    return locate(model, model_cache()).gguf
