"""However an agent's own calls overlap, its steps rebuild the state and never clear the call that wrote."""

from hypothesis import given
from hypothesis import strategies as st

from recorder.environments.protocol import ToolResult
from recorder.judging.judge import Judge
from recorder.records.checks import Checks
from recorder.records.events import Called, ChangedOutside, Returned
from recorder.state.patches import make_patch
from recorder.trial.hooks import Log
from recorder.trial.own_calls import OwnCall, OwnCalls
from recorder.trial.steps import EventLog, StepRecorder

ACTS = st.sampled_from(["begin", "begin inside", "write", "write", "end", "someone else writes"])


@given(st.lists(st.tuples(ACTS, st.integers(0, 5), st.booleans()), max_size=25))
def test_overlapping_calls(acts):
    state = {"shared": []}
    log = EventLog(Log(), print)
    steps = StepRecorder(log, Judge(Checks()), state, None)
    calls, made, writers = OwnCalls(steps), [], {}
    for number, (act, choice, touches_shared) in enumerate(acts):
        suspects = calls.suspects()
        chosen = suspects[choice % len(suspects)] if suspects else None
        if act.startswith("begin"):
            made.append(
                OwnCall(f"tool{number}", {}, "side_effect", parent=chosen if "inside" in act else None)
            )
            calls.open.append(made[-1])
        elif act == "end" and chosen:
            calls.finish(chosen, ToolResult(chosen.tool))
        elif act != "end":
            is_ours = act == "write" and chosen
            before, state = (
                state,
                {**state, f"key{number}": 1, "shared": [number] * touches_shared + state["shared"]},
            )
            calls.attribute(make_patch(before, state), suspects if is_ours else ())
            writers[f"key{number}"] = chosen.tool if is_ours else None
    calls.close()

    assert steps.history.final == state
    tools = {event.step: event.tool for event in log.events if isinstance(event, Called)}
    assert sorted(tools.values()) == sorted(call.tool for call in made)
    entangled = {route[0] for patch in calls.entangled for _, route, *_ in patch}
    for event in log.events:
        for _, (key, *_), *_ in event.patch if isinstance(event, Returned | ChangedOutside) else ():
            if key != "shared" and isinstance(event, Returned):
                assert writers[key] in [tools[step] for step in event.together or [event.step]]
            elif key != "shared":
                assert writers[key] is None or key in entangled
