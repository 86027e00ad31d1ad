"""The command line, run as a user runs it."""

import os
import signal
import subprocess
import sys
import tempfile

STREAMRANK = [sys.executable, "-m", "streamrank"]


def streamrank(*arguments, fails=False, **options):
    done = subprocess.run(
        [*STREAMRANK, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return done


class Worker:
    """A `streamrank run --no-http` process. Keywords become STREAMRANK_* variables."""

    def __init__(self, url, *arguments, **variables):
        self._output = tempfile.NamedTemporaryFile("r", prefix="streamrank-worker-")  # noqa: SIM115
        environment = os.environ | {
            f"STREAMRANK_{name.upper()}": str(value) for name, value in variables.items()
        }
        command = [*STREAMRANK, "run", "--no-http", "--log", url, *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=self._output, stderr=self._output, env=environment)

    def __enter__(self):
        return self

    def __exit__(self, error_type, *_):
        self.kill()
        if error_type:
            print(f"Worker {self.process.pid} said:\n{self.output[-6000:]}")
        self._output.close()

    @property
    def output(self):
        with open(self._output.name) as text:  # noqa: PTH123
            return text.read()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self):
        self.process.terminate()
        return self.process.wait(60)

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def wake(self):
        self.process.send_signal(signal.SIGCONT)
