import pytest
from hypothesis import HealthCheck, settings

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
