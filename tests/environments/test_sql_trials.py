"""What a tool's call does to its trial's copy, and to nothing else."""

import asyncio

import pytest

from recorder.environments.protocol import OutcomeUnknown
from recorder.errors import TrialFault
from tests.environments.sql_shop import TASK, postgres_shop, shop, sql, sqlite_shop

__all__ = ["postgres_shop", "shop", "sqlite_shop"]


async def test_the_state_shows_triggers_cascades_and_typed_values(shop):
    async with shop.trial() as trial:
        before = await trial.observe()
        assert (await sql(trial, "DELETE FROM orders WHERE id = 2")).value == {"rowcount": 1}
        assert (await trial.call("fill", {"placed": "2026-01-05"}, 60)).error is None
        order = {"id": 1, "total": 0.1, "placed": "2026-01-05", "extra": {"a": [1, True]}, "scan": "AP8="}
        assert await trial.observe() == {
            "audit": [{"what": "gone; 2"}],
            "lines": {"1,a%2Cb": {"order_id": 1, "sku": "a,b"}},
            "notes": [],
            "orders": {"1": order},
        }
        assert (await sql(trial, "SELECT total, scan FROM orders")).value == [{"total": 0.1, "scan": "AP8="}]
        assert before["orders"]["1"]["total"] == 19.99 and len(before["lines"]) == 2


async def test_sqlite_may_leave_foreign_keys_unenforced(sqlite_shop):
    async with sqlite_shop.trial(url="sqlite:///app.db?foreign_keys=OFF") as trial:
        await sql(trial, "DELETE FROM orders")
        state = await trial.observe()
    assert (len(state["orders"]), len(state["lines"])) == (0, 2)


async def test_a_tool_may_use_the_orm_and_savepoints(shop):
    async with shop.trial() as trial:
        assert (await trial.call("place", {"id": 3}, 60)).value == {"id": 3}
        assert list((await trial.observe())["orders"]) == ["1", "2", "3"]


async def test_each_trial_has_its_own_copy(shop):
    async def delete(environment, order):
        async with environment.open(TASK) as trial:
            await sql(trial, f"DELETE FROM orders WHERE id = {order}")
            await both_have_written.wait()
            return list((await trial.observe())["orders"])

    both_have_written = asyncio.Barrier(2)
    async with shop.started() as environment:
        assert await asyncio.gather(delete(environment, 1), delete(environment, 2)) == [["2"], ["1"]]
    assert shop.copies() == []
    async with shop.trial(tables=["ORDERS"]) as trial:
        assert {name: list(rows) for name, rows in (await trial.observe()).items()} == {"orders": ["1", "2"]}


async def test_a_call_that_fails_changes_nothing(shop):
    async with shop.trial() as trial:
        before = await trial.observe()
        wipe = "CREATE TABLE more (n int)", "DELETE FROM orders"
        assert (await sql(trial, *wipe, then="raise")).error == "ValueError: refused"
        duplicate = await sql(trial, *wipe, "INSERT INTO orders (id) VALUES (3), (3)")
        assert "unique" in duplicate.error.lower() and "sqlalche" not in duplicate.error
        at_commit = await sql(trial, "INSERT INTO notes VALUES (404)")
        assert "foreign key" in at_commit.error.lower()
        with pytest.raises(TrialFault, match="not JSON"):
            await sql(trial, *wipe, then="nonsense")
        assert "Invalid arguments" in (await trial.call("sql", {}, 60)).error
        assert await trial.observe() == before
        for then in ("close", "return"):
            assert (await sql(trial, "INSERT INTO notes VALUES (1)", then=then)).error is None
        assert await trial.observe() == before | {"notes": [{"order_id": 1}] * 2}


async def test_a_call_that_can_be_stopped_is_rolled_back_and_the_trial_goes_on(shop):
    async with shop.trial() as trial:
        before = await trial.observe()
        for call in (
            sql(trial, "DELETE FROM orders", shop.endless, timeout=0.2),
            trial.call("slow", {"seconds": 600}, 0.2),
        ):
            with pytest.raises(OutcomeUnknown, match=r"no reply within 0\.2 s") as cut:
                await call
            assert not cut.value.still_running
            assert await trial.observe() == before
        await trial.call("slow", {"seconds": 0}, 60)
        assert (await trial.observe())["orders"] == {}


@pytest.mark.parametrize("wakes_in", ["its own trial", "the next trial"])
async def test_a_hung_tool_can_no_longer_write(shop, wakes_in):
    async def wake_it(trial):
        (shop.folder / "wake").touch()
        while not (shop.folder / "done").exists():
            await asyncio.sleep(0.01)
        assert await trial.observe() == before

    async with shop.started() as environment:
        async with environment.open(TASK) as trial:
            before = await trial.observe()
            with pytest.raises(OutcomeUnknown) as cut:
                await trial.call("hang", {"folder": str(shop.folder)}, 0.2)
            assert cut.value.still_running
            assert await trial.observe() == before
            if wakes_in == "its own trial":
                await wake_it(trial)
        async with environment.open(TASK) as trial:
            await wake_it(trial)
    assert shop.copies() == []


async def test_an_interrupted_trial_leaves_no_copy(shop):
    with pytest.raises(TimeoutError):
        async with shop.trial() as trial, asyncio.timeout(0.1):
            await sql(trial, shop.endless)
    assert shop.copies() == []


@pytest.mark.parametrize("tool", ["sql", "swallow", None])
async def test_a_lost_database_is_a_fault_and_not_a_tool_error(postgres_shop, tool):
    async with postgres_shop.started() as environment:
        async with environment.open(TASK) as trial:
            await trial.observe()
            [copy] = (await sql(trial, "SELECT current_database() AS name")).value
            assert copy["name"] == "${TRIAL_DB_NAME}"
            with postgres_shop.connect() as db:
                db.execute(f"DROP DATABASE {trial.variables['TRIAL_DB_NAME']} WITH (FORCE)")
            args = {"statements": ["SELECT 1"]} if tool == "sql" else {"statement": "SELECT 1"}
            with pytest.raises(TrialFault, match=r"the database failed: .*(terminating|closed)"):
                await (trial.call(tool, args, 60) if tool else trial.observe())
        async with environment.open(TASK) as trial:
            assert len((await trial.observe())["orders"]) == 2


async def test_a_full_disk_is_a_fault_and_not_a_tool_error(sqlite_shop):
    async with sqlite_shop.trial() as trial:
        with pytest.raises(TrialFault, match="disk is full"):
            await sql(trial, "PRAGMA max_page_count = 1", "UPDATE orders SET scan = zeroblob(100000)")
