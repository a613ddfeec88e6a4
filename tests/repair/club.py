"""A book club on SQLite, which keeps what real applications keep: passwords, sessions and mail."""

import json
from pathlib import Path

from recorder.suite.yaml_reader import read_yaml
from tests.environments.test_observed_databases import execute

HASH = "pbkdf2_sha256$870000$c2FsdHNhbHQ$%s"
TABLES = """
create table members(id integer primary key, email text, password text not null, api_key text unique);
create table loans(id integer primary key, member_id integer references members(id), status text, note text);
create table books(id integer primary key, title text);
create table web_session(session_key text primary key, session_data text, expire_date text);
create table mail(id integer primary key, recipient text, subject text, body text, link text,
                  valid_until text, sent text, cc text, number integer);
"""
ROWS = f"""
insert into members values (1, 'ann@example.com', '{HASH % "QU5O"}', 'k-ann-0001'),
                           (2, 'bob@example.com', '{HASH % "Qk9C"}', 'k-bob-0002');
insert into loans values (1, 2, 'out', ''), (2, 1, 'out', ''), (3, 1, 'returned', '');
insert into books values (1, 'Emma'), (2, 'Persuasion')
"""
TOOLS = """
import datetime, random, secrets

def list_loans(db):
    return [dict(row) for row in db.exec_driver_sql("select * from loans").mappings()]

def close_loan(db, id: int, note: str = ""):
    now = datetime.datetime.now(datetime.UTC)
    later = str(now + datetime.timedelta(days=14))
    query = "select email from members join loans on member_id = members.id where loans.id = ?"
    email = db.exec_driver_sql(query, (id,)).scalar_one()
    db.exec_driver_sql("update loans set status = 'returned', note = ? where id = ?", (note, id))
    db.exec_driver_sql("insert into web_session values (?, ?, ?)", (secrets.token_hex(16), email, later))
    link = f"https://example.com/r/a1{secrets.token_hex(12)}"
    mail = email, "Loan closed", f"<p>Hello! {note}</p>", link, later, str(now), None, random.getrandbits(40)
    db.exec_driver_sql("insert into mail values (null, ?, ?, ?, ?, ?, ?, ?, ?)", mail)
"""
LIST = {"tool": "list_loans"}


def close(loan, note="The member brought it back today."):
    return {"tool": "close_loan", "args": {"id": loan, "note": note}}


def write_suite(name, rows=ROWS, **task):
    """A suite with a database of its own. With no keys for a task, it has none."""
    execute(f"sqlite:///{name}.db", TABLES, *filter(None, [rows]))
    Path("tools.py").write_text(TOOLS)
    environment = f"environment: {{kind: sql, url: 'sqlite:///{name}.db', tools: tools.py}}"
    tasks = "tasks:\n  - id: back\n    prompt: I brought my book back.\n" if task else ""
    tasks += "".join(f"    {key}: {json.dumps(value)}\n" for key, value in task.items())
    Path(f"{name}.yaml").write_text(f"{environment}\ntools: {{list_loans: {{effect: read}}}}\n{tasks}")
    return f"{name}.yaml"


def run(cli, suite, *repeats, task="back"):
    """Each repeat is a list of calls. Returns the trials."""
    Path("script.json").write_text(json.dumps({task: {"repeats": repeats}}))
    cli("run", suite, "--model", "scripted/script.json", "--repeats", len(repeats), "--task", task)
    return cli.json("trials")


def last_task(suite):
    return read_yaml(Path(suite)).value["tasks"][-1]
