"""Private servers, for tests that would disrupt the shared ones."""
import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/server"


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Server:
    """`kind` is postgres, mysql or redis. `options` override the default settings."""

    def __init__(self, kind: str, *options: str) -> None:
        self.kind = kind
        self.options = options
        self.port = find_free_port()
        self.directory = tempfile.mkdtemp()
        self.start()

    def start(self) -> None:
        where = ["-h", "127.0.0.1"]
        ping = {
            "postgres": ["pg_isready", *where, "-p", str(self.port), "-U", "postgres"],
            "mysql": ["mariadb-admin", "--no-defaults", *where, "-P", str(self.port), "-u", "root", "ping"],
            "redis": ["redis-cli", *where, "-p", str(self.port), "ping"],
        }[self.kind]
        arguments = [str(SCRIPT), self.kind, self.directory, str(self.port), *self.options]
        self.process = subprocess.Popen(arguments)
        deadline = time.monotonic() + 120
        while subprocess.run(ping, capture_output=True).returncode != 0:
            assert time.monotonic() < deadline, Path(self.directory, "log").read_text()
            # PostgreSQL does not start until the last process of the killed one is gone.
            if self.process.poll() is not None:
                self.process = subprocess.Popen(arguments)
            time.sleep(0.05)

    def kill(self) -> None:
        """Sends SIGKILL to each of the server's processes."""
        pid = self.process.pid
        self.process.send_signal(signal.SIGSTOP)
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(child), signal.SIGKILL)
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        self.process.send_signal(signal.SIGKILL if self.kind == "redis" else signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.directory)
