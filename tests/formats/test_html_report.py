"""The HTML report, as a browser shows it."""

import pytest

from tests.browser import chromium


@pytest.fixture
def report(cli, tmp_path):
    cli.record_sample("helpdesk")
    wrong = cli.json("show", "helpdesk/late-parcel/1")["discrepancies"][0]["id"]
    cli("label", "helpdesk/late-parcel/1", "--as", "escalate", "--discrepancy", wrong, "--severity", "high")
    cli("label", "helpdesk/reassign/2", "--as", "acceptable")
    cli("export", "-o", "report.html")
    return (tmp_path / "report.html").as_uri()


def test_the_search_the_filter_and_a_link(cli, report):
    trial = cli.json("show", "helpdesk/reassign/2")["id"]
    with chromium() as browser:
        page, asked, complaints = browser.new_page(), [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(report)
        shown = page.locator("article:visible")
        assert shown.count() == 20 and page.inner_text("#count") == "20 of 20 trials"
        page.fill("#search", "IN_TRANSIT")  # only in results, which start folded
        holding = len(cli.json("trials", "--search", "in_transit"))
        assert shown.count() == holding > 0 and "in_transit" in shown.first.inner_text()
        assert page.locator("nav a.out").count() == 20 - holding
        page.fill("#search", "")
        page.select_option("#filter", "escalation-1")
        assert shown.count() == len(cli.json("escalations", 1)["trials"])
        page.click(f'nav a[href="#t{trial}"]')  # one that the filter hides
        page.wait_for_selector(f'nav a[href="#t{trial}"][aria-current]')
        assert page.is_visible(f"#t{trial}-step-3")
        assert set(asked) == {report} and complaints == []


def test_with_scripts_off_all_can_be_read_on_a_phone(report):
    with chromium() as browser:
        page = browser.new_page(java_script_enabled=False, viewport={"width": 375, "height": 700})
        page.goto(report)
        text = page.inner_text("body")
        assert page.locator("article:visible").count() == 20 and not page.is_visible("#search")
        assert text.index("pass@1") < text.index("Escalations") < text.index("had seen the right value")
        assert "labelled wrong /tickets/T-1/status escalate, high severity" in text
        assert (page.inner_text("nav").count("⚑"), page.inner_text("nav").count("≠")) == (1, 1)
        counts = [int(count) for count in page.locator("section > .cause > summary > b").all_inner_texts()]
        assert counts == sorted(counts, reverse=True) and len(counts) > 1
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_on_a_phone_what_was_asked_for_comes_into_view(cli, report):
    trial = cli.json("show", "helpdesk/reassign/2")["id"]
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 700})

        def in_view(locator):
            box, bar = locator.bounding_box(), page.locator("form").bounding_box()
            below = bar["y"] + bar["height"] if bar["y"] <= 0 else 0
            return below <= box["y"] and box["y"] + box["height"] <= 700

        page.goto(report)
        assert in_view(page.locator(".figures"))
        cell, heading = page.locator(f'nav a[href="#t{trial}"]'), page.locator(f"#t{trial} h2")
        cell.click()
        page.wait_for_selector("nav a[aria-current]")
        assert in_view(heading)

        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        page.fill("#search", "late-parcel")
        assert in_view(page.locator("article:visible h2").first) and not heading.is_visible()
        cell.click()  # The address names this trial already.
        assert in_view(heading)

        for name in ("task reassign #2", "Reassign/2"):
            page.fill("#search", name)
            assert page.locator("article:visible").count() == 1 and in_view(heading)
