import pytest

from recorder.store.database import Store
from tests.ledger import DONE, PAY, UNLOCK, Ledger, call
from tests.store.stockroom import Stockroom, serving_webhook

on_sqlite = pytest.mark.parametrize("store_location", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("store_location", ["postgresql"], indirect=True)


@pytest.fixture
def cli(cli, store_location, monkeypatch):
    """The command line on each database."""
    monkeypatch.setenv("TRIALSCOPE_STORE", store_location)
    return cli


@pytest.fixture
def store(store_location):
    with Store(store_location, create=True) as store:
        yield store


@pytest.fixture
def recorded(cli, tmp_path):
    """The run `ledger`: `steady` passes twice, `flaky` once, and `reckless` never."""
    scripts = {
        "steady": [call("note", text="Grüße, T-1"), PAY, DONE],
        "flaky": {"repeats": [[PAY, DONE], [call("pay", amount=7), DONE]]},
        "reckless": {"repeats": [[PAY, UNLOCK, DONE], [{"say": "I don't pay."}]]},
    }
    ledger = Ledger(tmp_path, scripts)
    cli(*ledger.run, "--repeats", 2)
    return ledger


@pytest.fixture
def stockroom(cli, tmp_path):
    return Stockroom(cli, tmp_path)


@pytest.fixture
def webhook(monkeypatch):
    with serving_webhook() as server:
        monkeypatch.setenv("TRIALSCOPE_WEBHOOK", server.url)
        yield server
