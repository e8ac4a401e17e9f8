"""Throw-away PostgreSQL, pgbouncer, Redis and Celery workers for tests and benchmarks.

Each listens on loopback, on a free port, and keeps its files in a temporary folder:

    with Redis() as redis, Worker(broker_url=redis.url) as worker:
        worker.kill()       # as kill -9 would
        redis.restart()     # same port, and empty
        worker.start()
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"


class Unavailable(Exception):
    """The service's program is not installed."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, *, timeout=60, what="the condition"):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout} s for {what}.")
        time.sleep(0.05)
    return value


def database_url():
    """The address of the database that this process is using."""
    from django.db import connection

    config = connection.settings_dict
    if connection.vendor == "sqlite":
        return f"sqlite:///{config['NAME']}"
    return "postgres://{USER}@{HOST}:{PORT}/{NAME}".format(**config)


def django_environment(*, broker_url="memory://"):
    """Environment variables for a subprocess with the test settings and this process's database."""
    return os.environ | {
        "DJANGO_SETTINGS_MODULE": "tests.settings",
        "PYTHONPATH": str(ROOT),
        "CRM_MERGE_TEST_DATABASE_URL": database_url(),
        "CRM_MERGE_TEST_BROKER_URL": broker_url,
    }


class Service:
    """A child process that can be stopped, killed and started again with the same files."""

    stop_signal = signal.SIGTERM

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix=f"crm-merge-{type(self).__name__.lower()}-"))
        self.process = None
        self._log_start = 0

    def command(self):
        raise NotImplementedError

    def is_ready(self):
        raise NotImplementedError

    def process_options(self):
        return {"cwd": self.folder}

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def log(self):
        """What the process has written since it last started."""
        return (self.folder / "log").read_bytes()[self._log_start :].decode(errors="replace")

    def start(self):
        """Start the process and wait until it is ready for work."""
        with (self.folder / "log").open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                self.command(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self.process_options(),
            )
        name = type(self).__name__
        wait_until(lambda: not self.running or self.is_ready(), what=f"{name} to start")
        if not self.running:
            raise RuntimeError(f"{name} did not start:\n{self.log}")
        return self

    def stop(self):
        """Shut down cleanly."""
        if self.running:
            self.process.send_signal(self.stop_signal)
            try:
                self.process.wait(timeout=20)
            except subprocess.TimeoutExpired:
                self.kill()

    def kill(self):
        """End the process and its children at once, with no chance to clean up."""
        if self.running:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def restart(self):
        self.stop()
        return self.start()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, *exception):
        self.close()


class Postgres(Service):
    """A new cluster. It skips fsync unless `durable`, which benchmarks should ask for."""

    stop_signal = signal.SIGINT  # "Fast" shutdown: does not wait for clients to leave.

    def __init__(self, *, durable=False):
        self.programs = self.find_programs()
        super().__init__()
        self.durable = durable
        self.port = free_port()
        self.url = f"postgres://postgres@127.0.0.1:{self.port}/postgres"
        if owner := self.process_options().get("user"):
            shutil.chown(self.folder, owner)
        initdb = [self.programs / "initdb", "-D", "cluster", "-U", "postgres", "-A", "trust"]
        initdb += ["-E", "UTF8", "--locale=C.UTF-8" if sys.platform == "linux" else "--no-locale"]
        subprocess.run(
            [*initdb, "--no-sync"], check=True, stdout=subprocess.DEVNULL, **self.process_options()
        )

    @staticmethod
    def find_programs():
        debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
        newest = max(debian, key=lambda path: float(path.parts[-3]), default=None)
        if not (initdb := newest or shutil.which("initdb")):
            raise Unavailable("PostgreSQL is not installed: there is no initdb on PATH.")
        return Path(initdb).resolve().parent

    def process_options(self):
        # PostgreSQL refuses to run as root.
        return super().process_options() | ({"user": "nobody"} if os.geteuid() == 0 else {})

    def command(self):
        command = [self.programs / "postgres", "-D", "cluster", "-h", "127.0.0.1"]
        command += ["-p", str(self.port), "-c", "unix_socket_directories="]
        return command if self.durable else [*command, "-F"]

    def is_ready(self):
        probe = [self.programs / "pg_isready", "-q", "-d", self.url]
        return subprocess.run(probe).returncode == 0

    def kill(self):
        """Crash the server, so that the next start goes through recovery."""
        # Backends have process groups of their own; SIGQUIT takes them all down unsaved.
        if self.running:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()


class PgBouncer(Service):
    """A pool in transaction mode, which resets the server's session after every transaction."""

    def __init__(self, *, postgres_port):
        self.program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
        if not self.program:
            raise Unavailable("pgbouncer is not installed: there is no pgbouncer on PATH.")
        super().__init__()
        self.port = free_port()
        self.folder.chmod(0o755)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres_port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
            "server_reset_query_always = 1\n"
        )

    def process_options(self):
        return super().process_options() | ({"user": "nobody"} if os.geteuid() == 0 else {})

    def command(self):
        return [self.program, "pgbouncer.ini"]

    def is_ready(self):
        return "process up" in self.log


class Redis(Service):
    """A server that saves nothing, so it comes back empty from a restart."""

    def __init__(self):
        if not shutil.which("redis-server"):
            raise Unavailable("Redis is not installed: there is no redis-server on PATH.")
        super().__init__()
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def is_ready(self):
        return "Ready to accept connections" in self.log


class Worker(Service):
    """A Celery worker on this process's database. It sees only what has been committed.

    Without `broker_url`, it belongs to whichever project `environment` describes.
    """

    def __init__(self, *, broker_url=None, pool="solo", concurrency=1, environment=None):
        super().__init__()
        self.options = [f"--pool={pool}", f"--concurrency={concurrency}"]
        own = django_environment(broker_url=broker_url) if broker_url else {"PYTHONPATH": str(ROOT)}
        self.environment = own | (environment or {})
        # Django's system checks would load every page. The test of the manual's set-up runs them.
        self.environment["CELERY_SKIP_CHECKS"] = "1"

    def process_options(self):
        return super().process_options() | {"env": self.environment}

    def command(self):
        return [
            *(sys.executable, "-m", "celery", "--app=crm_merge.standalone", "worker"),
            *("--loglevel=INFO", "--without-mingle", "--without-gossip", "--without-heartbeat"),
            f"--hostname={self.folder.name}@localhost",
            *self.options,
        ]

    def is_ready(self):
        return "@localhost ready." in self.log
