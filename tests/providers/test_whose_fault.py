"""The same answer of a server has the same outcome for our own request and for a relayed one."""

import pytest

from providers import outages as module
from providers.failures import Failure
from providers.outages import Outages
from providers.protocol import ProviderError, ProviderSetupError
from tests.model_server import Answer, Raw

VLLM = (
    "'max_tokens' or 'max_completion_tokens' is too large: 32000. This model's maximum context length is"
    " 8192 tokens and your request has 90 input tokens (32000 > 8192 - 90)."
)
OLDER_VLLM = (
    "This model's maximum context length is 4096 tokens. However, you requested {} tokens ({} in the"
    " messages, 4000 in the completion)."
)
SPENT = "You have reached your specified API usage limits. You will regain access on 2027-01-01."


def error(message="Something.", code=None, **fields):
    return {"error": {"type": "invalid_request_error", "message": message, "code": code, **fields}}


def coded(error_code):
    return error(details={"error_code": error_code})


ANSWERS = [
    (400, error(SPENT), "stops"),
    (429, coded("enforced_spend_limit_reached"), "stops"),
    (429, coded("contract_spend_limit_reached"), "stops"),
    (429, error(code="project_spend_limit_exceeded"), "stops"),
    (400, coded("organization_on_hold"), "stops"),
    (404, error(code="DeploymentNotFound"), "stops"),
    (400, error(VLLM), "stops"),
    (400, error(OLDER_VLLM.format(4500, 500)), "stops"),
    (400, error(OLDER_VLLM.format(9000, 5000)), "truncated"),
    (400, error("This organization has been disabled."), "error"),
    (429, coded("ramp_limit_exceeded"), "error"),
    (503, coded("cmek_context_unavailable"), "error"),
    (429, error("Too many tokens: maximum context length per minute", "rate_limit_exceeded"), "error"),
    (400, error("The prompt triggered a filter.", "content_filter"), "refused"),
    (400, error(code="misalignment_policy_violation"), "refused"),
    (400, error(code="bio_policy"), "refused"),
    (400, error("Your prompt was flagged as violating our usage policy.", "invalid_prompt"), "refused"),
    (400, error("Output blocked by content filtering policy"), "refused"),
    (403, {"error": {"code": 403, "message": "Your input was flagged by moderation"}}, "refused"),
    (400, error("Failed to call a function.", "tool_use_failed"), "done"),
    (500, {"error": "error parsing tool call: raw='{'"}, "done"),
]


def relayed_outcome(status, body):
    outages = Outages()
    with outages.watching("host") as exchange:
        exchange.failed(Failure(body, status))
    return (outages.check_turn(crashed=True) or ["done"])[0]


@pytest.mark.parametrize(("status", "body", "expected"), ANSWERS)
async def test_our_loop_and_the_relay_agree(chat_with, status, body, expected):
    async def own_outcome(api):
        return (await chat_with(api, [Raw(body, status)], retries=0).next()).stop

    for api in ("openai", "anthropic", None):
        try:
            outcome = await own_outcome(api) if api else relayed_outcome(status, body)
        except ProviderError as raised:
            outcome = "stops" if isinstance(raised, ProviderSetupError) else "error"
        assert outcome == expected, api


@pytest.mark.parametrize(
    "body",
    [
        error("Item with id 'rs_1' not found. Items are not persisted when `store` is false.", param="input"),
        error("Previous response with id 'resp_1' not found.", "previous_response_not_found"),
        coded("thread_not_found"),
    ],
)
def test_a_reference_to_what_the_server_never_kept_is_the_programs_own_mistake(body):
    assert relayed_outcome(404, body) == "done"


async def test_a_response_that_failed_for_a_policy_is_a_refusal(chat_with, stream):
    failed = {"status": "failed", "output": [], **error("Blocked.", "misalignment_policy_violation")}
    reply = Raw([{"type": "response.failed", "response": failed}] if stream else failed)
    assert (await chat_with("responses", [reply], stream=stream).next()).stop == "refused"


async def test_too_much_output_is_the_setups_fault_at_first_and_a_full_context_later(chat_with):
    refusal = Raw(error(VLLM), 400)
    chat = chat_with("openai", [refusal, Answer("Hi."), refusal], options={"max_completion_tokens": 32000})
    with pytest.raises(ProviderSetupError, match=r"--option max_completion_tokens=N .*is too large: 32000"):
        await chat.next()
    await chat.next()
    reply = await chat.next()
    assert reply.stop == "truncated" and "8192" in reply.cause


@pytest.mark.parametrize(
    ("generation", "tool"),
    [
        ('<function=get>{"id": 1</function>', "get"),
        ('{"name": "get"}', "get"),
        ("get{", "get"),
        ("?", "unknown"),
    ],
)
async def test_a_rejected_call_is_kept_as_the_model_wrote_it(chat_with, stream, generation, tool):
    body = error("Failed to call a function.", "tool_use_failed", failed_generation=generation)
    chat = chat_with("openai", [Raw([body]) if stream else Raw(body, 400), Answer("Sorry.")], stream=stream)
    reply = await chat.next()
    assert [(call.name, call.arguments) for call in reply.message.calls] == [(tool, generation)]
    assert "Failed to call" in reply.cause and (await chat.next()).message.text == "Sorry."


@pytest.mark.parametrize(
    ("counts", "output"),
    [
        ({"total_tokens": 10_220, "completion_tokens_details": {"reasoning_tokens": 10_000}}, 10_020),
        ({"completion_tokens_details": {"reasoning_tokens": 10_000}}, 10_020),
        ({"total_tokens": 225, "completion_tokens_details": {"reasoning_tokens": 5}}, 25),
        ({"total_tokens": 220, "completion_tokens_details": {"reasoning_tokens": 5}}, 20),
    ],
)
async def test_reasoning_is_counted_once_wherever_the_server_puts_it(chat_with, counts, output):
    usage = {"prompt_tokens": 200, "completion_tokens": 20, **counts}
    reply = Raw({"choices": [{"message": {"content": "Hi."}, "finish_reason": "stop"}], "usage": usage})
    assert (await chat_with("openai", [reply]).next()).usage.output_tokens == output


class Timeline:
    """A trial of 60 seconds, on a clock that only these requests move."""

    def __init__(self, monkeypatch):
        self.now, self.outages = 1.0, Outages()
        monkeypatch.setattr(module, "monotonic", lambda: self.now)

    def play(self, steps):
        for seconds, outcome in steps:
            if outcome == "works":
                self.now += seconds
                continue
            with self.outages.watching("host") as exchange:
                for _ in range(seconds):
                    self.now += 1
                    if outcome == "streams":
                        exchange.heard()
                if outcome == "answers":
                    exchange.answered()
                elif outcome == 429:
                    exchange.failed(Failure("Slow down.", 429))


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([(60, "hangs")], "had not answered after 60"),
        ([(2, "answers"), (45, "works"), (13, "hangs")], "had not answered after 13"),
        ([(55, "works"), (1, 429), (4, "works")], "HTTP 429"),
        ([(1, 429), (50, "works"), (2, "answers"), (7, "works")], "51.0 s of it lost"),
        ([(5, "hangs")] * 12, "had not answered"),
        ([(60, "streams")], None),
        ([(25, "answers"), (20, "answers"), (15, "hangs")], None),
        ([(59, "works"), (1, "hangs")], None),
        ([(1, 429), (1, "answers"), (58, "works")], None),
    ],
)
def test_a_timeout_is_the_agents_only_if_no_server_used_up_the_time(monkeypatch, steps, cause):
    (timeline := Timeline(monkeypatch)).play(steps)
    try:
        found = timeline.outages.check_timeout(60)
    except ProviderError as raised:
        found = str(raised)
    assert cause in found if cause else found is None


def test_a_program_that_gave_up_on_a_silent_server_is_not_scored_even_if_it_ends_well(monkeypatch):
    (timeline := Timeline(monkeypatch)).play([(1, "answers"), (5, "hangs")])
    with pytest.raises(ProviderError, match="had not answered"):
        timeline.outages.check_turn(crashed=False)
    timeline.play([(5, "streams")])
    assert timeline.outages.check_turn(crashed=True) is None
