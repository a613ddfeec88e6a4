"""Run by Alembic, inside the transaction that `schema.migrate` was given."""

from alembic import context

from recorder.store.backfill import backfill_format_1
from recorder.store.tables import VERSION_TABLE

connection = context.config.attributes["connection"]
context.configure(connection=connection, version_table=VERSION_TABLE)
found = context.get_context().get_current_revision()
context.run_migrations()
# Rows are filled in by today's code, so only once the tables are today's.
if found == "0001":
    backfill_format_1(connection)
