import asyncio
import tempfile
from contextlib import aclosing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from penny.config.presets import STARTER_MODEL
from penny.paths import model_cache
from penny.providers.embedded.models import locate, needs_download
from penny.providers.embedded.runtime import LocalModels
from tests.support.home import Home
from tests.support.provider import Provider

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

REAL_MODELS = {"gguf": "SmolLM2-135M-Instruct", "starter_gguf": STARTER_MODEL}
DOWNLOAD_TIMEOUT_S = 3600


def pytest_collection_modifyitems(items):
    # Whichever test first needs a real model waits for its download, at the speed of the user's connection.
    for item in items:
        if any(needs_download(model) for name, model in REAL_MODELS.items() if name in item.fixturenames):
            item.add_marker(pytest.mark.timeout(DOWNLOAD_TIMEOUT_S))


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
    return _real_model(REAL_MODELS["gguf"])


@pytest.fixture(scope="session")
def starter_gguf():
    return _real_model(REAL_MODELS["starter_gguf"])


def _real_model(model):
    """Downloaded and converted on the first run only."""

    async def download(folder):
        async with aclosing(LocalModels(Path(folder), model_cache())) as models, models.serve(model, 512):
            pass

    if needs_download(model):
        with tempfile.TemporaryDirectory(prefix="penny") as folder:
            asyncio.run(download(folder))
    return locate(model, model_cache()).gguf
