import pytest
from hypothesis import given
from hypothesis import strategies as st

from recorder.inputs.api_keys import masked_command, unmasked_command
from recorder.inputs.secrets import forget, masked

PLACES = [
    "agent --api-key {}",
    "agent --openai_api_key='{}' --fast",
    'agent -token "{}"',
    "ACME_SECRET={} agent",
    "PGPASSWORD={} agent",
    "curl -H 'Authorization: Bearer {}' $TRIALSCOPE_TOOLS_URL",
    "curl -H 'x-api-key: {}'",
    "agent postgresql://app:{}@db/shop",
    "agent 'http://db/v1?key={}&n=1'",
    "agent sk-abcdefgh{}",
]


@given(st.sampled_from(PLACES), st.from_regex(r"7[a-zA-Z0-9]{11,30}", fullmatch=True))
def test_a_key_is_hidden_wherever_a_command_gives_one(place, key):
    forget()
    command = place.format(key)
    stored = masked_command(command)
    assert key not in stored and masked_command(stored) == stored
    assert key not in masked(f"refused: {command}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRIALSCOPE_KEY_1", f"sk-abcdefgh{key}" if "sk-" in place else key)
        assert unmasked_command(stored) == command


def test_a_short_password_is_hidden_in_the_command_and_leaves_replies_alone():
    assert masked_command("a --password open") == "a --password [key:TRIALSCOPE_KEY_1]"
    assert masked("The ticket is open.") == "The ticket is open."


@pytest.mark.parametrize(
    "command",
    [
        "python agent.py --model gpt-4o --max-tokens 10000000 --key-file keys.json",
        'agent --api-key "$ACME_KEY" --token=${TOKEN}',
        "python -c 'print(sorted(words, key=len))'",
        "python task-runner-with-a-long-name.py --pass --fast",
    ],
)
def test_other_commands_stay_as_they_are(command):
    assert masked_command(command) == command


def test_only_variables_that_hold_keys_are_hidden(monkeypatch, tmp_path):
    monkeypatch.setenv("SERVICE_CREDENTIALS", str(tmp_path))
    monkeypatch.setenv("KEYBOARD", "ergonomic")
    monkeypatch.setenv("DATABASE_URL", "postgresql://app:long-password@db/shop")
    forget()
    shown = masked(f"{tmp_path} ergonomic long-password")
    assert shown == f"{tmp_path} ergonomic [key:DATABASE_URL.password]"
