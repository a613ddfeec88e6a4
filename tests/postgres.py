"""A real PostgreSQL on loopback, started by the tests themselves: one server for each pytest process.

Its programs come from the folder in TRIALSCOPE_TEST_POSTGRES, else from conda-forge through micromamba
(kept in .cache/), else from PATH.
"""

import contextlib
import fcntl
import os
import pwd
import secrets
import shutil
import socket
import stat
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest

CACHE = Path(__file__).resolve().parents[1] / ".cache"
USER = "tester"
SETTINGS = "fsync=off shared_buffers=32MB listen_addresses=127.0.0.1 unix_socket_directories="

# The server ends when this shell's input closes, which also happens if pytest is killed.
SUPERVISOR = """
trap '' INT
exec 3<&0
"$@" &
server=$!
(read _ <&3; kill -QUIT $server) &
wait $server
"""


class Unavailable(Exception):
    pass


@dataclass
class PostgresServer:
    port: int
    password: str
    bin: Path
    process: dict
    supervisor: subprocess.Popen | None = None

    def start(self):
        log = self.process["cwd"] / "log"
        command = [self.bin / "postgres", "-D", "data", "-p", str(self.port)]
        command += [f"--{setting}" for setting in SETTINGS.split()]
        with log.open("w") as output:
            self.supervisor = subprocess.Popen(
                ["sh", "-c", SUPERVISOR, "sh", *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **self.process,
            )
        while self.supervisor.poll() is None:
            if "ready to accept connections" in log.read_text():
                return True
            time.sleep(0.02)
        self.close()
        return False

    def close(self):
        self.supervisor.communicate()

    @contextlib.contextmanager
    def stopped(self):
        with self.connect() as connection:
            connection.execute("CHECKPOINT")  # so that it has little to recover
        self.close()
        try:
            yield
        finally:
            assert self.start()

    def url(self, database="postgres"):
        return f"postgresql+psycopg://{USER}:{self.password}@127.0.0.1:{self.port}/{database}"

    def connect(self, database="postgres"):
        """A psycopg connection in autocommit mode, as a superuser."""
        return psycopg.connect(self.url(database).replace("+psycopg", ""), autocommit=True)

    def databases(self):
        with self.connect() as connection:
            return {name for (name,) in connection.execute("SELECT datname FROM pg_database")}


@contextlib.contextmanager
def temporary_server():
    """Raises `Unavailable`."""
    programs = _find_programs()
    # Not under pytest's own temporary folder, which other users cannot enter.
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder, _serve(programs, Path(folder)) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    try:
        with temporary_server() as server:
            yield server
    except Unavailable as cause:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs PostgreSQL: {cause}")


@pytest.fixture
def postgres_url(postgres_server):
    """The SQLAlchemy URL, as text, of a new empty database."""
    name = f"test_{secrets.token_hex(6)}"
    with postgres_server.connect() as connection:
        connection.execute(f"CREATE DATABASE {name}")
    yield postgres_server.url(name)
    with postgres_server.connect() as connection:
        connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


def _find_programs():
    if given := os.environ.get("TRIALSCOPE_TEST_POSTGRES"):
        if not (Path(given) / "initdb").is_file():
            pytest.fail(f"TRIALSCOPE_TEST_POSTGRES names {given}, which holds no initdb")
        return Path(given).resolve()
    try:
        return _install()
    except Unavailable as cause:
        if initdb := shutil.which("initdb"):
            return Path(initdb).resolve().parent
        raise Unavailable(f"{cause}, initdb is not on PATH and TRIALSCOPE_TEST_POSTGRES is not set") from None


def _install():
    prefix = CACHE / "postgres"
    complete = prefix / "complete"
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "postgres.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # A conda prefix holds its own path, so it is installed again if the checkout has moved.
        if not (complete.is_file() and complete.read_text() == str(prefix)):
            if not shutil.which("micromamba"):
                raise Unavailable("micromamba is not installed")
            shutil.rmtree(prefix, ignore_errors=True)
            command = [
                "micromamba",
                "create",
                "-qy",
                "-p",
                prefix,
                "--override-channels",
                "-c",
                "conda-forge",
            ]
            done = subprocess.run([*command, "postgresql"], capture_output=True, text=True)
            if done.returncode:
                raise Unavailable(f"micromamba failed ({done.stderr.strip()[-300:]})")
            complete.write_text(str(prefix))
    return prefix / "bin"


@contextlib.contextmanager
def _serve(programs, folder):
    password = secrets.token_hex(12)
    (folder / "password").write_text(password)
    process = {"cwd": folder, "env": {"PATH": os.defpath}}
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root
        nobody = pwd.getpwnam("nobody")
        process |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        for path in (folder, folder / "password"):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
        programs = _within_reach(programs, folder)
    options = f"-D data -U {USER} --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
    done = subprocess.run([programs / "initdb", *options.split()], capture_output=True, text=True, **process)
    if done.returncode:
        pytest.fail(f"initdb failed: {done.stderr}")
    for _ in range(5):  # another process may take the port first
        server = PostgresServer(_free_port(), password, programs, process)
        if server.start():
            with contextlib.closing(server):
                yield server
            return
    pytest.fail(f"PostgreSQL did not start: {(folder / 'log').read_text()}")


def _within_reach(programs, folder):
    """The same programs, copied if they lie under a folder that only root may enter."""
    if all(path.stat().st_mode & stat.S_IXOTH for path in (programs, *programs.parents)):
        return programs
    for part in ("bin", "lib", "share"):
        shutil.copytree(programs.parent / part, folder / part, symlinks=True, copy_function=_link_or_copy)
    return folder / "bin"


def _link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
