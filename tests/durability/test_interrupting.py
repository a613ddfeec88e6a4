import signal

from recorder.store.runs import find_run
from tests.ledger import PAY, WAIT, Ledger, until
from tests.processes import spawned


def test_ctrl_c_does_not_wait_for_a_locked_store(cli, store, tmp_path):
    ledger = Ledger(tmp_path, {"a": [WAIT, PAY]})
    with spawned(*ledger.run) as command:
        until(lambda: ledger.witnessed("wait"))
        with store.writing() as connection:
            if not store.file:
                connection.exec_driver_sql("LOCK TABLE runs, chunks IN EXCLUSIVE MODE")
            ledger.open_gate()
            command.signal(signal.SIGINT)
            until(lambda: not command.alive(), seconds=15)  # half as long as a write waits for its lock
        assert command.wait() == 130 and "resume" in command.output
    assert not ledger.witnessed("pay") and find_run(store).status == "interrupted"
