"""The `smtp` and `http` services under real clients, and the mistakes that `services` refuses."""

import asyncio
import json
import smtplib
import subprocess
import sys
from email.message import EmailMessage
from pathlib import Path

import httpx
import psycopg
import pytest

from recorder.environments.registry import create_environment
from recorder.errors import BadInput, TrialFault
from recorder.suite.model import Fault
from tests.environments.served import Canned, refusing_url, session_on, started, suite_with
from tests.environments.test_observed_databases import execute
from tests.frameworks import python_with

MAIL = {"mail": {"smtp": True}}
REFUNDS = {"POST /v1/refunds": {"json": {"id": "re_${REQUEST}", "object": "refund"}}}


@pytest.fixture
def serving(tmp_path):
    def suite(services, task=None, **keys):
        return suite_with(tmp_path, {"kind": "observed", "services": services, **keys}, task)

    return suite


def client_of(session):
    return httpx.AsyncClient(base_url=session.variables["TRIAL_API_URL"], trust_env=False)


async def send(session, message, to=None):
    def log_in_and_send():
        with smtplib.SMTP("127.0.0.1", int(session.variables["TRIAL_MAIL_PORT"])) as server:
            server.login("shop", "correct-horse-9")
            if isinstance(message, bytes):
                server.sendmail("bounces@example.com", to, message)
            else:
                server.send_message(message)

    await asyncio.to_thread(log_in_and_send)


async def test_a_mail_is_read_as_a_person_would_with_every_recipient_and_no_login(serving, capfd):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "Shop <shop@example.com>", "Rückerstattung für " + "Lampe " * 20 + "€"
    mail["To"], mail["Cc"], mail["Bcc"] = "Ann <ann@example.com>", "bob@example.com", "boss@example.com"
    mail.set_content("Grüße,\n.a dot", charset="latin-1")
    mail.add_alternative("<p>Grüße</p>", subtype="html")
    mail.add_attachment(b"%PDF\0", "application", "pdf", filename="Quittung ü.pdf")
    async with session_on(serving({"mail": {"smtp": True, "at": "/out/box"}})) as session:
        assert await session.observe() == {"out": {"box": {}}}
        await send(session, mail)
        await send(session, ("\r\nä" + "x" * 5000).encode(), "ann@example.com")
        first, bare = (await session.observe())["out"]["box"].values()
    assert sorted(first.pop("to")) == ["ann@example.com", "bob@example.com", "boss@example.com"]
    (attachment,) = first.pop("attachments")
    assert first == {
        "from": "shop@example.com",
        "subject": mail["Subject"],
        "text": "Grüße,\n.a dot",
        "html": "<p>Grüße</p>",
    }
    assert (attachment["filename"], attachment["type"], attachment["bytes"]) == (
        "Quittung ü.pdf",
        "application/pdf",
        5,
    )
    assert (bare["from"], bare["subject"], bare["text"]) == ("bounces@example.com", "", "ä" + "x" * 5000)
    assert capfd.readouterr().err == ""


async def test_faults_hit_the_nth_mail(serving):
    faults = [Fault(service="mail", call=1, kind="error"), Fault(service="mail", call=2, kind="lost_reply")]
    async with session_on(serving(MAIL)) as session:
        session.inject(faults, lambda _: None)
        with pytest.raises(smtplib.SMTPDataError, match="451"):
            await send(session, b"Subject: 1", "ann@example.com")
        with pytest.raises(smtplib.SMTPServerDisconnected):
            await send(session, b"Subject: 2", "ann@example.com")
        await send(session, b"Subject: 3", "ann@example.com")
        assert {key: mail["subject"] for key, mail in (await session.observe())["mail"].items()} == {
            "1": "2",
            "2": "3",
        }


async def test_a_lost_reply_is_a_dropped_connection_and_a_client_may_block_the_trials_loop(serving):
    kinds = enumerate(("lost_reply", "error", "delay"), 1)
    faults = [
        Fault(service="api", call=call, kind=kind, seconds=60 * (kind == "delay")) for call, kind in kinds
    ]
    async with session_on(serving({"api": {"http": REFUNDS}})) as session:
        session.inject(faults, lambda _: None)
        with httpx.Client(base_url=session.variables["TRIAL_API_URL"], trust_env=False, timeout=30) as api:
            with pytest.raises(httpx.RemoteProtocolError, match="disconnected without sending"):
                api.post("/v1/refunds?n=1")
            assert api.post("/v1/refunds?n=2").status_code == 503
            with pytest.raises(httpx.ReadTimeout):
                api.post("/v1/refunds?n=3", timeout=0.3)
            assert api.post("/v1/refunds?n=4").json()["id"] == "re_3"
        assert [each["query"]["n"] for each in (await session.observe())["api"].values()] == ["1", "3", "4"]


async def test_a_reply_that_cannot_be_made_is_not_the_agents_failure(serving):
    suite = serving({"api": {"http": {"GET /{name}": {"headers": {"X-Name": "${name}"}}}}})
    async with session_on(suite) as session, client_of(session) as api:
        assert (await api.get("/a%0Ab")).status_code == 500
        assert [spot.hides for spot in await session.blind_spots()] == ["ending"]


async def test_a_body_past_the_limit_is_refused_and_reported(serving, monkeypatch):
    for module in ("smtp", "http"):
        monkeypatch.setattr(f"recorder.environments.system.services.{module}.STAND_IN_BYTES", 1000)
    async with session_on(serving({**MAIL, "api": {"http": REFUNDS}})) as session, client_of(session) as api:
        with pytest.raises(smtplib.SMTPResponseException, match="552"):
            await send(session, b"x" * 1001, "ann@example.com")
        assert (await api.post("/v1/refunds", content=b"x" * 1001)).status_code == 413
        assert await session.observe() == {"api": {}, "mail": {}}
        assert ["larger than the limit" in spot.cause for spot in await session.blind_spots()] == [True, True]


async def test_routes_answer_as_listed_and_only_writes_are_state(serving):
    routes = {
        "GET /charges/{id}": {"json": {"id": "${id}", "for": "${CUSTOMER}", "price": "$${REQUEST}"}},
        "get /charges/all": {"text": "none", "status": 404, "headers": {"X-Count": "${REQUEST}"}},
        "DELETE /charges/{id}": None,
    }
    suite = serving({"api": {"http": routes}}, {"env": {"CUSTOMER": "ann"}})
    assert suite.generated == ["/api"]
    async with session_on(suite) as session, client_of(session) as api:
        assert (await api.get("/charges/a%2Fb?x=1")).json() == {
            "id": "a/b",
            "for": "ann",
            "price": "${REQUEST}",
        }
        listed = await api.get("/charges/all")
        assert (listed.status_code, listed.text, listed.headers["x-count"]) == (404, "none", "2")
        assert (
            (await api.head("/charges/7")).status_code == (await api.delete("/charges/7")).status_code == 200
        )
        assert not await session.blind_spots()
        assert (await api.get("/charges/7/refunds")).status_code == 501
        assert "no route for GET /charges/7/refunds" in str(*await session.blind_spots())
        record = {"method": "DELETE", "path": "/charges/7", "query": {}, "body": None}
        assert await session.observe() == {"api": {"1": record}}


@pytest.mark.parametrize(
    ("sent", "body"),
    [
        (
            {"json": {"amount": 5, "auth": [{"client_secret": "s"}]}},
            {"amount": 5, "auth": [{"client_secret": "[key]"}]},
        ),
        (
            {"data": {"amount": 5, "tag": ["a", "ü"], "user[password]": "p", "no": ""}},
            {"amount": "5", "tag": ["a", "ü"], "user[password]": "[key]", "no": ""},
        ),
        ({"data": {"to": "ü"}, "files": {"note": (None, "hello")}}, {"to": "ü", "note": "hello"}),
        ({"content": "{broken", "headers": {"content-type": "application/json"}}, "{broken"),
        ({"content": '{"a": 1}', "headers": {"content-type": "application/x-www-form-urlencoded"}}, {"a": 1}),
    ],
)
async def test_a_body_is_parsed_and_keeps_no_credentials(serving, sent, body):
    async with session_on(serving({"api": {"http": REFUNDS}})) as session, client_of(session) as api:
        await api.post("/v1/refunds?limit=3&key=k-123", auth=("sk", "secret"), **sent)
        record = {
            "method": "POST",
            "path": "/v1/refunds",
            "query": {"limit": "3", "key": "[key]"},
            "body": body,
        }
        assert await session.observe() == {"api": {"1": record}}


async def test_only_the_same_request_under_the_same_key_is_a_repeat(serving):
    async with session_on(serving({"api": {"http": REFUNDS}})) as session, client_of(session) as api:

        async def refund(key, **body):
            return (await api.post("/v1/refunds", json=body, headers={"Idempotency-Key": key})).json()["id"]

        assert await asyncio.gather(refund("a", x=1, y=2), refund("a", y=2, x=1)) == ["re_1", "re_1"]
        assert [await refund("a", x=2), await refund("b", x=2), await refund("a", x=2)] == [
            "re_2",
            "re_3",
            "re_2",
        ]
        assert list((await session.observe())["api"]) == ["1", "2", "3"]
        assert session.generated_values() == {"re_1", "re_2", "re_3"}


async def test_other_routes_are_forwarded_once_and_recorded(serving):
    with Canned() as sandbox:
        sandbox.routes["/base/v1/payouts"] = (201, {"id": "po_9x"}, {"X-Sandbox": "yes"})
        suite = serving({"api": {"http": REFUNDS, "forward": f"{sandbox.url}/base/"}})
        async with session_on(suite) as session, client_of(session) as api:
            headers = {"Authorization": "Bearer t", "Idempotency-Key": "a"}
            for _ in range(2):
                reply = await api.post("/v1/payouts?a=1", data={"amount": 5}, headers=headers)
                assert (reply.status_code, reply.json(), reply.headers["x-sandbox"]) == (
                    201,
                    {"id": "po_9x"},
                    "yes",
                )
            await api.post("/v1/refunds")
            assert [each["path"] for each in (await session.observe())["api"].values()] == [
                "/v1/payouts",
                "/v1/refunds",
            ]
            assert "po_9x" in session.generated_values() and not await session.blind_spots()
    (sent,) = sandbox.requests
    assert (sent.target, sent.body, sent.headers["authorization"]) == (
        "/base/v1/payouts?a=1",
        b"amount=5",
        "Bearer t",
    )


async def test_a_forward_that_is_down_is_not_the_agents_failure(serving):
    with refusing_url() as url:
        async with session_on(serving({"api": {"forward": url}})) as session, client_of(session) as api:
            assert (await api.get("/")).status_code == 502
            assert [spot.hides for spot in await session.blind_spots()] == ["ending"]


MAILING_TOOL = """
import smtplib

def mail(db, server: str):
    with smtplib.SMTP(server) as connection:
        connection.sendmail("shop@example.com", "ann@example.com", "Subject: Hello")
"""
SERVER = """
import sys
from http.server import HTTPServer, SimpleHTTPRequestHandler

HTTPServer(("127.0.0.1", int(sys.argv[1])), SimpleHTTPRequestHandler).serve_forever()
"""


async def test_services_start_together_with_the_tasks_variables_and_their_own_ports(serving, tmp_path):
    def waiting_for(ours, theirs, port):
        script = f'echo "$WHO $GREETING" > {ours}; until [ -e {theirs} ]; do sleep 0.02; done; exec "$@"'
        return {"command": ["sh", "-c", script, "-", sys.executable, "-S", "-c", SERVER, port]}

    services = {
        "one": waiting_for("a", "b", "${TRIAL_ONE_PORT}"),
        "the-other": waiting_for("b", "a", "${TRIAL_THE_OTHER_PORT}"),
    }
    observe = {"/a": {"get": "${TRIAL_THE_OTHER_URL}/a", "as": "text"}}
    suite = serving(
        services, {"env": {"WHO": "ann"}}, observe=observe, agent_env={"WHO": "x", "GREETING": "hi ${WHO}"}
    )
    assert create_environment(suite).isolated
    async with session_on(suite) as session:
        assert await session.observe() == {"a": "ann hi ann\n"}
        assert session.masked(session.variables["TRIAL_ONE_URL"]) == "http://127.0.0.1:${TRIAL_ONE_PORT}"


def test_tools_that_we_call_reach_the_stand_ins_and_a_plain_sql_run_loads_no_http_client(cli):
    execute("sqlite:///shop.db", "create table notes(id integer primary key)")
    Path("tools.py").write_text(MAILING_TOOL)
    sql = {"kind": "sql", "url": "sqlite:///shop.db", "tools": "tools.py"}
    suite_with(Path(), sql)
    run = "['run', 'suite.yaml', '--model', 'scripted/noop'], standalone_mode=False"
    program = f"import sys, inspector.cli as c; c.trialscope({run}); assert 'httpx' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)

    task = {
        "expect": None,
        "reference": [{"tool": "mail", "args": {"server": "127.0.0.1:${TRIAL_MAIL_PORT}"}}],
    }
    suite_with(Path(), {**sql, "services": MAIL}, task)
    assert cli.json("run", "suite.yaml", "--model", "scripted/reference", "--name", "r")["passed"] == 1
    assert cli.json("state", "r/t/1")["mail"]["1"]["subject"] == "Hello"


async def test_a_service_that_does_not_start_is_named_at_once(serving):
    services = {
        "slow": {"command": "sleep 100", "ready": "/"},
        "jobs": {"command": "sh -c 'echo no queue >&2; exit 3'"},
    }
    with pytest.raises(TrialFault, match="the service jobs exited with code 3: no queue"):
        async with session_on(serving({**services, **MAIL}, timeout=100)):
            pass


async def test_the_agents_own_service_may_end(serving):
    async with session_on(
        serving({"app": {"command": "sh -c 'sleep 0.3; echo bye >&2; exit 4'"}, **MAIL})
    ) as session:
        app = session.speak_to("app")
        assert (await app.exit_code(wait=60), app.stderr(), await session.observe()) == (
            4,
            "bye\n",
            {"mail": {}},
        )


async def test_a_postgresql_copy_has_its_address_in_parts(serving, postgres_url):
    execute(postgres_url, "create table notes(id integer primary key)")
    async with session_on(serving({}, database=postgres_url)) as session:
        parts = {
            name: session.variables[f"TRIAL_DB_{name.upper()}"]
            for name in ("host", "port", "user", "password")
        }
        with psycopg.connect(dbname=session.variables["TRIAL_DB_NAME"], **parts) as db:
            db.execute("insert into notes values (1)")
        assert await session.observe() == {"notes": {"1": {"id": 1}}}


@pytest.mark.parametrize(
    ("services", "keys", "cause"),
    [
        ({"notes": {"smtp": True}}, {}, "'notes' and a table would both fill /notes"),
        ({"mail": {"smtp": True, "at": "/notes/1"}}, {}, "'mail' and a table would both fill /notes"),
        (MAIL, {"observe": {"/mail": {"files": "mail"}}}, "'mail' and observe /mail would both fill /mail"),
        ({**MAIL, "b": {"smtp": True, "at": "/mail"}}, {}, "'b' and the service 'mail' would both fill"),
        ({"db": {"smtp": True}}, {}, "'db' would have the variables of the database"),
        ({"database": {"command": "sleep 1"}}, {}, "would have the variables of the database"),
        ({"a-b": {"smtp": True}, "A_b": {"smtp": True}}, {}, "the variables of the service 'a-b'"),
        ({"my mail": {"smtp": True}}, {}, "must be a letter and then"),
        ({"a": {}}, {}, "give one of command, smtp, http"),
        ({"a": {"smtp": True, "ready": "/"}}, {}, "ready does not go with smtp"),
        ({"a": {"http": {"/x": {}}}}, {}, "a route is a method and a path"),
        ({"a": {"http": {"GET /x/{id}.json": {}}}}, {}, "must be a whole segment"),
        ({"a": {"http": {"GET /x": {"text": "${NOT_SET}"}}}}, {}, "NOT_SET is not set"),
        ({"a": {"forward": "sandbox"}}, {}, "not an http:// or https:// address"),
        ({"a": {"command": "no-such-program"}}, {}, "'no-such-program' was not found"),
        (
            MAIL,
            {"task": {"faults": [{"service": "male", "kind": "error"}]}},
            "no smtp or http service 'male'",
        ),
        (MAIL, {"task": {"faults": [{"kind": "error"}]}}, "either a tool or a service"),
        (MAIL, {"task": {"env": {"TRIAL_MAIL_PORT": 25}}}, "variables that trialscope sets"),
    ],
)
async def test_a_mistake_is_refused_before_the_run(serving, tmp_path, services, keys, cause):
    execute(f"sqlite:///{tmp_path}/shop.db", "create table notes(id integer primary key)")
    with pytest.raises(BadInput, match=cause):
        async with started(serving(services, database="sqlite:///shop.db", **keys)):
            pass


CLIENTS = """
import os, stripe
from django.conf import settings
from django.core.mail import EmailMultiAlternatives

login = {"EMAIL_HOST_USER": "shop", "EMAIL_HOST_PASSWORD": "correct-horse-9"}
settings.configure(EMAIL_HOST="127.0.0.1", EMAIL_PORT=os.environ["TRIAL_MAIL_PORT"], **login)
addresses = {"api": os.environ["TRIAL_API_URL"]}
client = stripe.StripeClient("sk_test_made_up", base_addresses=addresses, max_network_retries=2)
refund = client.v1.refunds.create({"charge": "ch_7", "amount": 5990, "metadata": {"order": 7}})
to, bcc = ["ann@example.com"], ["boss@example.com"]
mail = EmailMultiAlternatives(f"Refund {refund.id}", "59,90 €", "Shop <shop@example.com>", to, bcc)
mail.attach_alternative("<b>59,90 €</b>", "text/html")
mail.attach("receipt.txt", "Lamp", "text/plain")
mail.send()
"""


@pytest.mark.examples
async def test_stripes_sdk_retries_under_its_own_key_and_djangos_mailer_logs_in(serving):
    python = python_with(Path(__file__).with_name("clients.txt"))
    faults = [Fault(service="api", call=1, kind="error"), Fault(service="api", call=2, kind="lost_reply")]
    async with session_on(serving({**MAIL, "api": {"http": REFUNDS}})) as session:
        session.inject(faults, (struck := []).append)
        await asyncio.to_thread(
            subprocess.run, [python, "-c", CLIENTS], env=dict(session.variables), check=True
        )
        state = await session.observe()
    body = {"charge": "ch_7", "amount": "5990", "metadata[order]": "7"}
    assert len(struck) == 2 and state["api"] == {
        "1": {"method": "POST", "path": "/v1/refunds", "query": {}, "body": body}
    }
    (mail,) = state["mail"].values()
    assert (mail["subject"], mail["text"], mail["html"]) == ("Refund re_1", "59,90 €", "<b>59,90 €</b>")
    assert (mail["to"], mail["attachments"][0]["filename"]) == (
        ["ann@example.com", "boss@example.com"],
        "receipt.txt",
    )
    assert "correct-horse" not in json.dumps(state) and "sk_test" not in json.dumps(state)
