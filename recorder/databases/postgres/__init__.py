"""PostgreSQL: copies on the same server, and changes sent by a trigger."""
