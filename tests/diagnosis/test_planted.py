"""A quick sample of the benchmark's planted faults, and proof that its checker of statements can fail."""

import re

import pytest

from benchmarks.planted_faults import (
    BUNDLED,
    DELAY,
    EXAMPLES,
    FAULTS,
    OWN_TOOLS,
    delayed_worker,
    planted_faults,
    scripted_passes,
    worker_suite,
)
from benchmarks.why import marked, planted_rows, witness_of


@pytest.fixture(scope="module")
def marks(tmp_path_factory):
    store = tmp_path_factory.mktemp("planted") / "passes.db"
    suites = [*BUNDLED, *EXAMPLES[:2]]
    return [
        marked(f) for suite in suites for f in planted_faults(suite, scripted_passes(suite, store), seed=2)
    ]


def test_planted_faults_get_their_kind_and_place_with_no_false_statement(marks):
    assert {each.planted.fault for each in marks} == set(FAULTS) and len(marks) > 300
    assert [text for each in marks for text in each.false_statements] == []
    assert [(row.work, row.ours, row.theirs) for row in planted_rows(marks) if not row.met] == []


@pytest.mark.parametrize(
    ("true", "false"),
    [
        (r"passed (\S+) (.*), where (.*) was wanted", r"passed \1 \3, where \2 was wanted"),
        (r"where .* was wanted", 'where "elsewhere" was wanted'),
        (r"^(\S+ \{.*\}) repeated step \d+$", r"\1 repeated step 0"),
        (r"^this call had already taken effect$", "this call did no harm"),
        (r"; expected .*", '; expected "something else"'),
        (r" stayed ", " became "),
        (r"(in step \d+'s result) \S+", r"\1 nowhere"),
        (r"^the task does not call for (\S+)", r"the task does not call for \1_too"),
    ],
)
def test_the_checker_refuses_a_sentence_that_was_made_false(marks, true, false):
    verdicts = [
        witness_of(each.planted).holds({**line.to_json(), "text": re.sub(true, false, line.text)})
        for each in marks[::3]
        for line in each.diagnosis.evidence
        if not line.thin and re.search(true, line.text)
    ]
    assert verdicts and not any(verdicts)


def test_the_checker_refuses_blame_of_a_right_call_and_never_beside_a_call(marks):
    doubled = next(each for each in marks if each.planted.fault == "double a call")
    witness, line = witness_of(doubled.planted), doubled.diagnosis.cause.to_json()
    surplus = {**line, "text": "the task does not call for " + line["text"].partition(" repeated")[0]}
    assert witness.holds(surplus) and not witness.holds({**surplus, "step": line["step"] - 1})
    assert not witness.holds({**line, "thin": True, "text": f"{line['tool']} was never called"})


@pytest.mark.slow
def test_faults_planted_behind_an_agent_with_its_own_tools_and_a_worker(tmp_path):
    with_worker = worker_suite(tmp_path / "shop")
    passes = scripted_passes(with_worker, tmp_path / "passes.db")[:1]
    planted = [*delayed_worker(with_worker, passes), *planted_faults(with_worker, passes, seed=2)]
    planted += planted_faults(OWN_TOOLS, scripted_passes(OWN_TOOLS, tmp_path / "passes.db"), seed=2)
    marks = list(map(marked, planted))
    assert {DELAY, "swap an id", "drop a call and claim it"} <= {each.fault for each in planted}
    assert [each.diagnosis.cause for each in marks if each.false_statements or not each.is_right] == []
    swapped = next(
        each for each in marks if each.planted.fault == "swap an id" and each.planted.known == "expect"
    )
    assert len(swapped.diagnosis.mistakes) == 1  # The mail that went elsewhere is no second mistake.
