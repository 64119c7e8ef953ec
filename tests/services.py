"""A real Dask cluster and a real PostgreSQL server, each on loopback or a local socket."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from samples import eventually

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    def __init__(self, folder):
        self._folder, self._processes = folder, []
        self.start_scheduler("0")

    def start_scheduler(self, port):
        announcement = self._folder / f"scheduler-{port}.json"
        self.scheduler = self._start("scheduler", "--port", port, "--scheduler-file", announcement)
        eventually(lambda: announcement.exists() and announcement.read_text().endswith("}"))
        self.address = json.loads(announcement.read_text())["address"]

    def add_worker(self):
        scratch = tempfile.mkdtemp(dir=self._folder)
        return self._start("worker", self.address, "--nthreads", "1", "--local-directory", scratch)

    def kill(self, process):
        """As a lost machine would: with its nanny, but leaving its trial to notice."""
        with suppress(psutil.NoSuchProcess):
            for one in [process, *process.children()]:
                one.kill()
        process.wait()

    def close(self):
        for process in reversed(self._processes):
            self.kill(process)

    def _start(self, *arguments):
        command = [Path(sys.executable).with_name("dask"), *arguments, *_LOOPBACK]
        with (self._folder / "dask.log").open("ab") as log:
            self._processes.append(psutil.Popen(command, stdout=log, stderr=log))
        return self._processes[-1]


def postgresql_programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = debian[-1] if debian else shutil.which("initdb")
    return found and Path(found).parent


@contextmanager
def postgresql(password):
    """Yields the URL of an empty database."""
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
        free.close()
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [postgresql_programs() / program, "--pgdata", "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=lens", "--pwfile=password", "--auth=scram-sha-256", "--no-sync")
        run("pg_ctl", "start", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "--log", "log")
        try:
            yield f"postgresql://lens:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
