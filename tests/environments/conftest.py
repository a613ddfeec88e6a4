import pytest

from tests.environments.served import Canned, session_on, suite_with


@pytest.fixture
def api(tmp_path):
    with Canned() as server:

        async def observe(sources, keys=None):
            environment = {"kind": "http", "base_url": server.url, "tools": {"any": {"path": "/"}}}
            environment |= {"headers": {"X-Key": "ours"}, "observe": sources}
            async with session_on(suite_with(tmp_path, environment, keys=keys or {})) as session:
                return await session.observe()

        server.observe = observe
        yield server
