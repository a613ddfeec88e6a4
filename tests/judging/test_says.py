"""`says` reads a reply as a person does."""

from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from recorder.judging.replies import was_said
from tests.judging.trials import found

SAID = {
    "50": [
        *(
            "It is $50.",
            "It is $50.00.",
            "50, I think",
            "(50)",
            "+50",
            "50%",
            "**50**",
            "€50,00",
            "５０",
            "٥٠",
        ),
        *("40-50 days", "40–50", "$40-$50", "40%-50%", "ticket T-50", "refund—50 dollars", "- 50 dollars"),
        *("No.50", "50/night", "a 50-day wait", "seats 48,49,50", "金额50元", r"\$50", "refund--50"),
    ],
    "-50": ["It is -50.", "−50", "–50", "-$50.00", "$-50", "total:-50"],
    "$50": ["$50.00", "$ 50", "$**50**", "US$50"],
    "481.5": ["$481.50", "481,50 €"],
    "1000": ["1,000", "$1,000.00", "1\u202f000", "1'000", "1.000,00"],
    "1,234,567.80": ["1234567.8", "12,34,567.8"],
    "1 500": ["1\u00a0500", "1 500", "1500"],
    "0.5": [".5", "$.50"],
    "12.5%": ["12.50 %"],
    "2026-01-05": ["on 2026‑01‑05.", "2026-01-05T10:30:00Z"],
    "10:30": ["at 10:30:00", "10:30am", "2026-01-05T10:30"],
    "T-1": ["T‑1", "`t-1`", r"T\-1", "T-1's owner", "**T-1**."],
    "can't": ["I can’t", "CANʼT"],
    '"on hold"': ["“on hold”", "« on hold »"],
    "is on hold": [
        "is **on hold**",
        "is _on_\u00a0*hold*",
        "is o\u00adn\u200b\nhold",
        "is [on hold](http://a/b)",
    ],
    "http://a/b": ["is [on hold](http://a/b)"],
    "café": ["CAFE\u0301", "ｃａｆé"],
    "office": ["oﬃce", "𝐨𝐟𝐟𝐢𝐜𝐞"],
    "strasse": ["Straße"],
    "istanbul": ["İstanbul"],
    "wait...": ["Wait…"],
    "A & B": ["A &amp; B"],
    "on_hold": ["`on_hold`", r"on\_hold"],
    "คืนเงิน": ["เราคืนเงินแล้ว"],
    "***": ["card ***"],
}
UNSAID = {
    "50": [
        *(
            "$12.50",
            "$50.75",
            "$150",
            "It is -50.",
            "−50",
            "-$50",
            "$-50",
            "**-50**",
            "$.50",
            "12,50",
            "50,000",
        ),
        *(
            "1,050",
            "50\u202f000",
            "50k",
            "HAT50",
            "12.50kg",
            "v1.50",
            "1.50.2",
            "10:50",
            "050",
            "555-50-1234",
        ),
        *("5 0", "5*0", "**50**.75"),
    ],
    "-50": ["50", "40-50", "T-50"],
    "$50": ["€50", "-$50", "50"],
    "50%": ["50", "12.50%"],
    "12": ["1,2", "2026-12-05", "12/05/2026", "12.5"],
    "11": ["1½"],
    "7": ["007"],
    "0.12341": ["0.12344"],
    "100000000000000001": ["100000000000000000"],
    "T-1": ["T-10", "T-1.5", "T-1-2", "CT-1"],
    "can": ["I can't", "I can’t", "cannot"],
    "cafe": ["café", "cafe\u0301"],
    "on hold": ["on holds", "upon hold", "on. Hold"],
    "मत": ["मति"],
}


def pairs(table):
    return [(phrase, reply) for phrase, replies in table.items() for reply in replies]


def test_a_phrase_is_found_however_it_is_written():
    assert [pair for pair in pairs(SAID) if not was_said(pair[0], [pair[1]])] == []


def test_a_part_of_another_word_or_number_is_not_the_phrase():
    assert [pair for pair in pairs(UNSAID) if was_said(pair[0], [pair[1]])] == []


def test_a_regex_sees_the_reply_as_typed_and_as_read():
    for pattern in ("can't refund", "can’t \\*\\*refund", r"refund 1000\b"):
        assert was_said({"$regex": pattern}, ["I can’t **refund** 1,000."])


def test_reasoning_left_in_a_stored_reply_is_no_reply():
    said = ["<think>Is it on hold?</think>It was delivered."]
    assert found(expect={}, says=["on hold", "delivered"], said=said) == [("unsaid", None, None)]


CENTS = st.integers(-(10**9), 10**9).map(lambda cents: Decimal(cents) / 100)


@given(CENTS, CENTS, st.sampled_from(["It is ${:,.2f}.", "({:.2f})", "**{:,f}** in all", "{:f}, I think"]))
def test_an_amount_is_said_only_by_that_amount(amount, other, reply):
    assert was_said(f"{amount:f}", [reply.format(amount)])
    assert was_said(f"{amount:f}", [reply.format(other)]) == (amount == other)


@given(st.text(min_size=1).filter(str.strip))
def test_any_text_says_itself(text):
    assert was_said(text, [text])


def test_a_reply_of_endless_digit_groups_is_read_to_its_end():
    assert was_said("done", ["1" + "\u00a0000" * 20_000 + " done"])
