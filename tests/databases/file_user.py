"""An application that treats its SQLite database as a file. It does one thing for each line of its input."""

import json
import os
import shutil
import sqlite3
import sys

FILE = sys.argv[1]
BACKUP = f"{FILE}.bak"
db = None


def connect(file):
    found = sqlite3.connect(file, isolation_level=None, timeout=0)
    found.create_collation("backwards", lambda a, b: (a < b) - (a > b))
    found.create_function("twice", 1, lambda n: n and 2 * n, deterministic=True)
    found.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = 5")  # so that a transaction spills
    return found


def sql(*statements):
    global db
    db = db or connect(FILE)
    return [db.execute(statement).fetchall() for statement in statements]


def close():
    global db
    if db:
        db.close()
    db = None


def back_up():
    close()
    shutil.copyfile(FILE, BACKUP)


def edit_backup(*statements):
    other = connect(BACKUP)
    for statement in statements:
        other.execute(statement)
    other.close()


def put_back(how):
    close()
    {"move": os.replace, "copy": shutil.copyfile}[how](BACKUP, FILE)


def delete():
    close()
    os.remove(FILE)


def committed():
    """The stored columns of each table's rows. None during a transaction."""
    if db and db.in_transaction:
        return None
    if not os.path.exists(FILE):
        return {}
    reader = db or connect(FILE)
    names = [name for (name,) in reader.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    tables = {
        name: {str(id): [n, body] for id, n, body in reader.execute(f"SELECT id, n, body FROM {name}")}
        for name in names
    }
    if not db:
        reader.close()
    return tables


for line in sys.stdin:
    action, *arguments = json.loads(line)
    try:
        result = globals()[action](*arguments)
    except (sqlite3.Error, OSError) as error:
        result = f"{type(error).__name__}: {getattr(error, 'strerror', error)}"
    files = sorted(os.listdir(os.path.dirname(FILE)))
    print(json.dumps({"result": result, "files": files, "tables": committed()}), flush=True)
