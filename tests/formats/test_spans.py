"""Spans of made-up conversations, traced in each of the ways that libraries trace them."""

import json
import random
from dataclasses import dataclass, field
from itertools import count

import pytest

from tests.formats.desk import lines, write
from tests.formats.refunds import refund, replayed, steps, talk, trials_in, unread

_IDS = count(1)


def user(text):
    return {"role": "user", "content": text}


def assistant(text="", calls=()):
    listed = [
        {"id": id, "function": {"name": name, "arguments": json.dumps(args)}} for id, name, args in calls
    ]
    return {"role": "assistant", "content": text, "tool_calls": listed}


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def _parts(message):
    if message["role"] == "tool":
        return [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
    calls = [{"type": "tool_call", "id": c["id"], **c["function"]} for c in message.get("tool_calls", ())]
    return [{"type": "text", "content": message["content"]}, *calls][not message["content"] :]


def _flat(prefix, value):
    if not isinstance(value, dict | list):
        return {prefix: value} if value else {}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: held for key, each in members for name, held in _flat(f"{prefix}.{key}", each).items()}


def request(given, reply, convention="current"):
    if convention == "current":
        given, reply = (
            json.dumps([{"role": m["role"], "parts": _parts(m)} for m in ms]) for ms in (given, [reply])
        )
        return {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": given,
            "gen_ai.output.messages": reply,
        }

    def shaped(message):
        calls = message.get("tool_calls", ())
        if convention == "numbered":
            return {**message, "tool_calls": [{"id": call["id"], **call["function"]} for call in calls]}
        return {"message": {**message, "tool_calls": [{"tool_call": call} for call in calls]}}

    names = ("gen_ai.prompt", "gen_ai.completion")
    names = names if convention == "numbered" else ("llm.input_messages", "llm.output_messages")
    return _flat(names[0], list(map(shaped, given))) | _flat(names[1], [shaped(reply)])


def tool(name, call_id=None, args=None, output=None):
    held = {
        "name": name,
        "call.id": call_id,
        "call.arguments": args and json.dumps(args),
        "call.result": output,
    }
    return {"gen_ai.operation.name": "execute_tool"} | {f"gen_ai.tool.{k}": v for k, v in held.items() if v}


def span(attributes, start, end, parent=None, trace="t", scope="framework", error=None):
    """An OTLP record of one span. Its id is under `id` as well."""
    listed = [
        {"key": name, "value": {"intValue" if isinstance(value, int) else "stringValue": value}}
        for name, value in attributes.items()
    ]
    body = {
        "traceId": trace,
        "spanId": (span_id := f"{next(_IDS):016x}"),
        "parentSpanId": parent or "",
        "startTimeUnixNano": str(int(start * 1e9)),
        "endTimeUnixNano": str(int(end * 1e9)),
        "attributes": listed,
        "status": {} if error is None else {"code": 2, "message": error},
    }
    return {"id": span_id, "resourceSpans": [{"scopeSpans": [{"scope": {"name": scope}, "spans": [body]}]}]}


def read(*spans):
    return trials_in(write("spans.jsonl", lines(spans)))


@dataclass
class Tracer:
    """Plays a conversation that `plot` decides, and traces it in a way that `style` decides."""

    plot: random.Random
    style: dict
    now: float
    spans: list = field(default_factory=list)
    steps: list = field(default_factory=list)
    talk: list = field(default_factory=list)

    def converse(self):
        history, trace = [{"role": "system", "content": "Be kind."}], f"t{next(_IDS)}"
        for _ in range(self.plot.randint(1, 3)):
            self.talk.append(self.plot.choice(["Refund it.", "Yes."]))
            history.append(user(self.talk[-1]))
            trace = f"t{next(_IDS)}" if self.style["trace"] == "turn" else trace
            self.talk.append(self._turn(history, trace, None, ""))

    def _turn(self, history, trace, parent, agent):
        for _ in range(self.plot.randint(0, 2)):
            calls = [self._call(index, agent) for index in range(self.plot.randint(1, 3))]
            self._request(history, assistant(calls=calls), trace, parent)
            for call in calls:
                history.append(result(call[0], self._run(*call, trace, parent, agent)))
        self._request(history, assistant(answer := f"{agent} Done.".strip()), trace, parent)
        return answer

    def _call(self, index, agent):
        call_id = {"unique": f"c{next(_IDS)}", "by position": f"c{index}"}[self.style["ids"]]
        if not agent and not index and self.plot.random() < 0.3:
            return call_id, "clerk", {"input": "Do it."}
        return call_id, "refund", {"order": self.plot.randint(1, 2)}

    def _request(self, history, reply, trace, parent):
        start, self.now = self.now, self.now + 1
        self._add(request(history, reply, self.style["convention"]), start, start + 0.9, parent, trace)
        client = request(history, reply, self.style["client_convention"])
        if self.style["client"] == "nested" and self.style["trace"] != "request":
            self._add(client, start + 0.01, start + 0.89, self.spans[-1]["id"], trace, "client")
        elif self.style["client"] == "apart":
            self._add(client, start + 0.01, start + 0.89, None, f"t{next(_IDS)}", "client")
        history.append(reply)

    def _run(self, call_id, name, args, trace, parent, agent):
        start, self.now = self.now, self.now + 0.1
        output = "clerk Done." if name == "clerk" else f"refunded {args['order']}"
        self.steps.append((agent, name, args, output))
        traced = self.style["tools"] != "none" and self.style["trace"] != "request"
        own = span(
            tool(name, call_id if self.style["tools"] == "ids" else None, args, output),
            start,
            0,
            parent,
            trace,
        )
        if name == "clerk":
            history = [{"role": "system", "content": "Do as told."}, user(args["input"])]
            self._turn(history, trace, own["id"] if traced else parent, "clerk")
        self.now += 0.1
        own["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["endTimeUnixNano"] = str(
            int((self.now - 0.05) * 1e9)
        )
        self.spans += [own] if traced else []
        if self.style["server"] and name == "refund":
            place = (
                (own["id"], trace)
                if traced and self.style["server"] == "nested"
                else (None, f"t{next(_IDS)}")
            )
            self.spans.append(span(tool(name), start + 0.01, start + 0.09, *place, "mcp"))
        return output

    def _add(self, attributes, start, end, parent, trace, scope="framework"):
        trace = f"t{next(_IDS)}" if self.style["trace"] == "request" else trace
        self.spans.append(span(attributes, start, end, parent, trace, scope))


STYLES = {
    "convention": ["current", "numbered", "openinference"],
    "client_convention": ["current", "numbered", "openinference"],
    "client": [None, "nested", "apart"],
    "trace": ["conversation", "turn", "request"],
    "tools": ["none", "ids", "no ids"],
    "server": [None, "nested", "apart"],
    "ids": ["unique", "by position"],
}


@pytest.mark.parametrize("seeds", [range(20, 45), range(45, 70)], ids=str)
def test_every_call_is_one_step_however_it_was_traced(cli, seeds):
    for seed in seeds:
        chance = random.Random(seed)
        style = {name: chance.choice(choices) for name, choices in STYLES.items()}
        tracers, now = [], 1000.0
        for _ in range(chance.randint(1, 3)):  # repeats say the same things, and may run at the same time
            tracers.append(tracer := Tracer(random.Random(seed), style, now))
            tracer.converse()
            now = now + 0.033 if chance.random() < 0.5 else max(each.now for each in tracers) + 5
        spans = [each for tracer in tracers for each in tracer.spans]
        spans += chance.sample(spans, len(spans) // 3)  # exported twice
        chance.shuffle(spans)
        found = [(steps(trial), talk(trial), unread(trial)) for trial in read(*spans)]
        assert found == [(tracer.steps, tracer.talk, []) for tracer in tracers], (seed, style)


ASKED = assistant(calls=[("c1", "refund", {"order": 7})])
FIRST = [user("Refund.")]
SECOND = [*FIRST, ASKED, result("c1", "refunded 7")]


def test_a_call_whose_request_was_not_exported_is_taken_from_the_history(cli):
    again = assistant(calls=[("c2", "refund", {"order": 8})])
    third = [*SECOND, again, result("c2", "refunded 8")]
    (trial,) = read(span(request(FIRST, ASKED), 0, 1), span(request(third, assistant("Done.")), 4, 5))
    assert steps(trial) == [refund(7), refund(8)]


def test_a_history_that_the_provider_keeps_or_a_window_trims_is_one_conversation(cli):
    for rest in (SECOND[2:], SECOND[1:]):
        later = span(request(rest, assistant("Done.")), 2, 3, trace="another")
        (trial,) = read(span(request(FIRST, ASKED), 0, 1), later)
        assert (steps(trial), talk(trial)) == ([refund(7)], ["Refund.", "Done."])


def test_a_failed_request_that_was_sent_again_is_no_error(cli):
    failed = {**request(SECOND, assistant()), "gen_ai.output.messages": "[]"}
    spans = [span(request(FIRST, ASKED), 0, 1, trace="a"), span(failed, 2, 3, trace="b", error="overloaded")]
    (trial,) = read(*spans)
    assert (trial.end, trial.failure, steps(trial)) == ("error", "overloaded", [refund(7)])
    (trial,) = read(*spans, span(request(SECOND, assistant("Done.")), 4, 5, trace="c"))
    assert (trial.end, steps(trial), talk(trial)) == ("done", [refund(7)], ["Refund.", "Done."])


def test_conversation_ids_part_a_trace_and_join_traces(cli):
    def named(name, text, start, trace):
        return span(
            {**request([user(text)], assistant("Done.")), "gen_ai.conversation.id": name},
            start,
            start + 1,
            trace=trace,
        )

    trials = read(named("a", "Yes.", 0, "t"), named("b", "No.", 2, "t"), named("a", "Yes.", 4, "u"))
    assert list(map(talk, trials)) == [["Yes.", "Done.", "Yes.", "Done."], ["No.", "Done."]]


def test_a_guardrail_is_neither_the_user_nor_a_reply(cli):
    guard = request(
        [{"role": "system", "content": "Judge."}, user("Is it safe?")], assistant("It is refundable.")
    )
    for start in (0, 2.2, 6):
        main = span(request(FIRST, ASKED), 1, 2), span(request(SECOND, assistant("Done.")), 4, 5)
        (trial,) = read(span(guard, start, start + 0.5), *main)
        assert talk(trial) == ["Refund.", "Done."]


def test_a_tools_error_keeps_its_text_and_cache_writes_count(cli):
    failed = {**tool("refund", "c1", {"order": 7}), "error.type": "tool_error"}
    failed["anthropic.tool_result.content"] = json.dumps([{"type": "text", "text": "No such order."}])
    asked = {
        **request(FIRST, ASKED),
        "gen_ai.usage.input_tokens": 9,
        "gen_ai.usage.cache_write.input_tokens": 5,
    }
    (trial,) = read(span(asked, 0, 1), span(failed, 2, 3, error=""))
    assert (trial.events[1].usage.cache_write_tokens, trial.events[3].error) == (5, "No such order.")


def test_a_reply_that_hit_the_token_limit_is_truncated(cli):
    cut = request(FIRST, assistant("I will now"), "openinference") | {"llm.finish_reason": "length"}
    assert read(span(cut, 0, 1))[0].end == "truncated"


@pytest.mark.parametrize("with_clerk", [False, True])
def test_a_tool_and_the_calls_inside_it_are_never_both_replayed(cli, with_clerk):
    outer = span(tool("clerk", "c0", {"input": "Do it."}, "Done."), 0, 5)
    inner = span(tool("refund", "c1", {"order": 7}, "refunded 7"), 1, 2, outer["id"])
    shown = replayed(cli, write("spans.jsonl", lines([outer, inner])), refunds=[7], with_clerk=with_clerk)
    assert shown["verdict"] == "pass" and [len(step["changes"]) for step in shown["steps"]] == [0, 1]
    cli("export", "-o", "own.jsonl")
    cli("import", "own.jsonl", "--suite", "suite.yaml", "--store", "other.db")
    assert cli.json("trials", "--store", "other.db")[0]["verdict"] == "pass"


def _ran(start, **options):
    return span(tool("refund", "c1", {"order": 7}, "refunded 7"), start, start + 0.5, **options)


def test_a_tool_that_the_framework_tried_again_is_one_step(cli):
    failed = span(tool("refund", "c1", {"order": 7}), 2, 2.5, error="busy")
    (trial,) = read(span(request(FIRST, ASKED), 0, 1), failed, _ran(3))
    assert (steps(trial), unread(trial)) == ([refund(7)], [])


@pytest.mark.parametrize(
    ("spans", "said"),
    [
        ([span(tool("refund"), 0, 1)], "arguments of a call to refund are missing"),
        ([span({**request(FIRST, ASKED), "gen_ai.output.messages": '[{"role": "ass'}, 0, 1)], "length limit"),
        ([span(request(FIRST, ASKED), 0, 1), _ran(2), _ran(3)], "more than once"),
        ([span(request([result("c9", "refunded 7")], assistant("Done.")), 0, 1)], "answers no call"),
        (
            [span(request(FIRST, ASKED), 0, 1), span(request([*FIRST, ASKED], assistant("Done.")), 2, 3)],
            "no span has its result",
        ),
        (
            [
                span(request(given, reply), at, at + 1)
                for at, (given, reply) in enumerate([(FIRST, ASKED), (SECOND, assistant("Done."))] * 2)
            ],
            "seems to start again",
        ),
    ],
    ids=range(6),
)
def test_what_the_spans_leave_in_doubt_is_reported_and_not_graded(cli, spans, said):
    assert said in cli("import", write("spans.jsonl", lines(spans))).err
    assert replayed(cli, "spans.jsonl", refunds=[7])["verdict"] == "ungraded"


def test_a_circle_of_parents_is_refused(cli):
    looped = span(request(FIRST, ASKED), 0, 1)
    looped["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["parentSpanId"] = looped["id"]
    assert "its own ancestor" in cli("import", write("spans.json", looped), code=2).err


def test_tempo_and_jaeger_files(cli):
    held = [request(FIRST, ASKED, "numbered"), request(SECOND, assistant("Done."), "numbered")]
    bodies = [
        span(each, at, at + 1)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
        for at, each in enumerate(held)
    ]
    tags = [[{"key": name, "value": value} for name, value in each.items()] for each in held]
    jaeger = [
        {"traceID": "t", "spanID": str(at), "startTime": at, "duration": 1, "tags": tags[at]} for at in (0, 1)
    ]
    for content in (
        {"batches": [{"instrumentationLibrarySpans": [{"spans": bodies}]}]},
        {"trace": {"resourceSpans": [{"scopeSpans": [{"spans": bodies}]}]}},
        {"data": [{"traceID": "t", "spans": jaeger}]},
    ):
        assert list(map(steps, trials_in(write("spans.json", content)))) == [[refund(7)]]


@pytest.mark.parametrize("said", ["", "One moment."])
def test_a_history_that_lacks_its_calls_is_still_one_conversation(cli, said):
    asking = request([user("Refund.")], assistant(said, [("c", "refund", {"order": 7})]))
    history = [user("Refund."), *([assistant(said)] if said else [])]
    (trial,) = read(
        span(asking, 0, 1),
        span(tool("refund", "c", {"order": 7}, "refunded 7"), 1.1, 1.2),
        span(request(history, assistant("Done.")), 2, 3),
    )
    assert (steps(trial), talk(trial)) == ([refund(7)], ["Refund.", *filter(None, [said]), "Done."])


@pytest.mark.parametrize("traced", [True, False])
def test_a_code_agent_that_restates_its_calls_in_roles_of_its_own(cli, traced):
    restated = [{"role": role, "content": "refund(7)"} for role in ("tool-call", "tool-response")]
    history = [user("Refund."), assistant("<code>refund(7)</code>"), *restated]
    run = {"tool.name": "refund", "tool.parameters": '{"order": {}}', "output.value": "refunded 7"}
    (trial,) = read(
        span(request(history[:1], assistant("<code>refund(7)"), "inference"), 0, 1),
        *([span({**run, "input.value": '{"args": [7], "kwargs": {}}'}, 1.1, 1.2)] if traced else []),
        span(request(history, assistant("Done."), "inference"), 2, 3),
    )
    assert talk(trial).count("Refund.") == 1
    assert (steps(trial), len(unread(trial))) == (([refund(7)], 0) if traced else ([], 1))


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "gcp.vertex.agent.llm_request": '{"contents":[{"role":"user","parts":[{"text":"Refund."}]}]}',
            "gcp.vertex.agent.llm_response": '{"content": {"parts": [{"text": "Done."}]}}',
        },
        {"ai.prompt.messages": json.dumps([user("Refund.")]), "ai.response.text": "Done."},
        {"openinference.span.kind": "AGENT", "input.value": "Refund.", "output.value": "Done."},
        {
            "openinference.span.kind": "LLM",
            "input.value": json.dumps({"messages": [user("Refund.")]}),
            "output.value": "Done.",
        },
    ],
    ids=["adk", "vercel", "agent", "request"],
)
def test_a_prompt_in_another_attribute_is_read(cli, attributes):
    assert talk(read(span(attributes, 0, 1))[0]) == ["Refund.", "Done."]


def test_a_message_of_an_unknown_role_leaves_only_its_own_trial_unread(cli):
    odd = request([user("Refund."), {"role": "planner", "content": "Go."}], assistant("Done."))
    trials = read(span(odd, 0, 1), span(request([user("Hi.")], assistant("Hello.")), 2, 3, trace="u"))
    assert [len(unread(trial)) for trial in trials] == [1, 0]
