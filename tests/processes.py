"""A function that is hard to kill, and ways to see that it is gone."""

import time
from contextlib import contextmanager, suppress

import psutil

STUBBORN = """
import os, pathlib, re, signal, subprocess, sys, time

def sign(pid):
    pathlib.Path(__file__).with_name(f"pid-{pid}").touch()

def stubborn(instance):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
    sign(subprocess.Popen(sleeper, start_new_session=True).pid)
    if not os.fork():
        os.setsid()
        if not os.fork():
            sign(os.getpid())
            time.sleep(600)
        os._exit(0)
    os.wait()
    signal.alarm(600)
    sign(os.getpid())
    re.match("(a+)+b", "a" * 99)  # holds the GIL for ever
"""


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def family_of_stubborn(folder):
    """Its three processes, once they run. A failed test leaves none behind."""
    wait_for(lambda: len(list(folder.glob("pid-*"))) == 3)
    family = [psutil.Process(int(path.name[4:])) for path in folder.glob("pid-*")]
    try:
        yield family
    finally:
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True
