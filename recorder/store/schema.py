"""Tells a store from anything else, and creates or migrates its tables."""

from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select

from recorder.errors import StoreError
from recorder.store.tables import VERSION, VERSION_TABLE, metadata

_version = Table(VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))
_ADVISORY_LOCK = 0x7472_6961


def version_of(connection: Connection, name: str) -> str | None:
    """The store's format, or None for a database in which a store may be created."""
    present = set(inspect(connection).get_table_names())
    if VERSION_TABLE not in present:
        # A PostgreSQL database may be shared with other tables, but a file is ours alone.
        if present if connection.dialect.name == "sqlite" else present & metadata.tables.keys():
            raise not_a_store(name)
        return None
    found = str(connection.scalar(select(_version.c.version_num)))
    refuse_newer(found, name)
    return found


def not_a_store(name: str) -> StoreError:
    return StoreError(f"{name}: this is not a trialscope store")


def refuse_newer(found: str, name: str) -> None:
    if found > VERSION:
        raise StoreError(f"{name}: this store was written by a newer trialscope (format {found}); upgrade")


def bring_up_to_date(connection: Connection, name: str) -> None:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})")
    found = version_of(connection, name)  # another process may have got here first
    if found is None:
        # Alembic is slow to import. A test holds that its migrations end in these same tables.
        metadata.create_all(connection)
        _version.create(connection)
        connection.execute(_version.insert().values(version_num=VERSION))
    elif found != VERSION:
        migrate(connection, name)


def migrate(connection: Connection, name: str, to: str = "head") -> None:
    from alembic.command import upgrade
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        upgrade(config, to)
    except CommandError as error:
        raise StoreError(f"{name}: this store's format is unknown ({error})") from None
