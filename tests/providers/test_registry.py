import pytest

from providers.protocol import ModelSettings, ProviderSetupError
from providers.registry import create_provider


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "acme_provider.py").write_text("def make(name, settings, throttle):\n    return name\n")
    info = tmp_path / "acme-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    entries = "[trialscope.providers]\nacme = acme_provider:make\nbroken = acme_provider:absent\n"
    (info / "entry_points.txt").write_text(entries)
    monkeypatch.syspath_prepend(tmp_path)


def test_another_package_adds_a_provider(plugin):
    assert create_provider("acme/org/name", ModelSettings()) == "org/name"
    with pytest.raises(ProviderSetupError, match="acme/NAME"):
        create_provider("unknown/name", ModelSettings())


def test_a_provider_that_fails_to_load_says_why(plugin):
    with pytest.raises(ProviderSetupError, match=r"broken/ failed to load: .*absent"):
        create_provider("broken/name", ModelSettings())


def test_an_option_cannot_replace_the_conversation():
    with pytest.raises(ProviderSetupError, match="'messages' cannot be set"):
        create_provider("openai/m", ModelSettings(options={"messages": []}))
