"""The store: SQLite or PostgreSQL, through SQLAlchemy Core. Each module holds the queries of one subject."""
