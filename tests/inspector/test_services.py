"""A mail, a late change and an untested rule, as a reviewer reads them."""

import asyncio

from tests.environments.test_services import Call, shop  # noqa: F401
from tests.inspector.driver import inspecting


async def test_a_late_second_mail_reads_as_a_mail_under_the_call_that_probably_sent_it(shop, tmp_path):  # noqa: F811
    shop.write(rules=[{"id": "one-refund", "call": "refund", "at_most": 1}])
    trial = await asyncio.to_thread(
        shop.run, Call("notify", {"subject": "Sorry", "copies": 2, "seconds": 0.4})
    )
    late = "probably set off by step 1, notify"
    async with inspecting(tmp_path / "trialscope.db", size=(80, 24)) as user:
        await user.sees("Rules that never applied, and so were not tested: one-refund.")
        await user.types("enter")
        await user.sees(late, "✗ duplicate /mail/2", "surplus a mail to ann@example.com: Sorry")
        await user.types("G")
        await user.sees("probably set off", "+ /mail/1", "To: ann@example.com", "Subject: Sorry")
    shown = shop.cli("show", trial["id"]).out
    assert "+ /mail/1  a mail to ann@example.com: Sorry" in shown and "1 ignored change" in shown
    assert "ignored change" not in shop.cli("show", trial["id"], "--full").out
