"""A real scheduler and real workers, on loopback."""

import subprocess
import sys

from distributed import Client

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Cluster:
    def __init__(self, folder):
        self.folder, self.file, self.workers = folder, folder / "scheduler.json", []
        self.scheduler = self._start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
        self.client = None

    def connect(self):
        self.client = Client(scheduler_file=str(self.file), timeout=120)

    def add_workers(self, count):
        options = ["--nthreads", "1", "--no-nanny", "--death-timeout", "120", "--memory-limit", "0"]
        options += ["--dashboard-address", "127.0.0.1:0", "--local-directory", str(self.folder)]
        self.workers += [self._start("worker", *options) for _ in range(count)]

    def ready(self):
        self.client.wait_for_workers(sum(worker.poll() is None for worker in self.workers), timeout=120)

    def busy(self):
        """The tasks that are still running on the workers."""
        return sum(self.client.run(lambda dask_worker: len(dask_worker.active_threads)).values())

    def stop(self):
        if self.client:
            self.client.close()
        for process in [*self.workers, self.scheduler]:
            process.kill()
            process.wait()

    def _start(self, role, *options):
        common = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", str(self.file)]
        return subprocess.Popen([sys.executable, "-m", "dask", role, *common, *options], **QUIET)
