"""Compares imported ThinkingBox logs with `answers.jsonl`, which says what truly differs in each trial."""

import json


def answered(cli, log):
    """Each answer for this log, with what `show` gives for its trial."""
    answers = [json.loads(line) for line in log.with_name("answers.jsonl").read_text().splitlines()]
    ids = {(trial["task"], trial["repeat"]): trial["id"] for trial in cli.json("trials")}
    pairs = [
        (answer, cli.json("show", ids[answer["uid"], answer["repetition"] + 1]))
        for answer in answers
        if answer["file"] == log.name
    ]
    assert pairs
    return pairs


def true_differences(answer, root=""):
    return {
        "/".join(
            [root, *(part.replace("/", "~1") for part in (d["table"], d["record"], d["field"]) if part)]
        ): (
            d["expected"],
            d["actual"],
            d["step"],
        )
        for d in answer["differences"] or []
    }


def found_differences(shown):
    return {d["path"]: (d["expected"], d["actual"], d["step"]) for d in shown["discrepancies"]}
