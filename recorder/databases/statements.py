"""The `sql` step of a reset or a setup."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from recorder.databases.address import resolve
from recorder.databases.copies import cause_of
from recorder.databases.dialects import copies_of
from recorder.databases.scripts import postgres_statements, sqlite_statements
from recorder.errors import TrialFault


@contextmanager
def transaction(url: str, suite_file: Path) -> Iterator[Connection]:
    """`url` has its variables filled in already. Raises `TrialFault` for what the database refuses."""
    address = resolve(url.replace("${", "$${"), suite_file)
    try:
        with copies_of(address).engine(address.database or "", lambda: False).begin() as db:
            yield db
    except SQLAlchemyError as error:
        raise TrialFault(cause_of(error)) from None


def run_sql(texts: Sequence[str], url: str, suite_file: Path) -> None:
    with transaction(url, suite_file) as db:
        split = sqlite_statements if db.dialect.name == "sqlite" else postgres_statements
        for statement in (statement for text in texts for statement in split(text)):
            db.exec_driver_sql(statement.sql, execution_options={"no_parameters": True})
