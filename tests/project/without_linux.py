"""Runs each argument as a flopscope command line, with all that Windows lacks taken away.

Prints their exit statuses as a last line.
"""

import errno
import os
import re
import signal
import sys

# These decide by the real platform as they load.
import click  # noqa: F401
import matplotlib.figure  # noqa: F401
import pandas  # noqa: F401
import psutil  # noqa: F401

LINUX_ONLY = re.compile(r"/proc/|/sys/|.*/flopscope/lib/")


def refuse(event, arguments):
    reads = event in ("open", "os.listdir", "os.scandir", "ctypes.dlopen")
    if reads and LINUX_ONLY.match(str(arguments[0])):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), arguments[0])


sys.addaudithook(refuse)
sys.platform = "win32"
for name in ("fcntl", "grp", "pwd", "resource", "termios", "iced_x86", "capstone", "pynvml"):
    sys.modules[name] = None
for name in ("O_NOCTTY", "O_NONBLOCK", "O_CLOEXEC", "fork", "getuid", "sched_getaffinity", "uname"):
    delattr(os, name)
for name in ("SIGHUP", "SIGKILL", "SIGPIPE", "SIGQUIT", "SIGUSR1", "pthread_sigmask"):
    delattr(signal, name)

from flopscope.commands import main  # noqa: E402

statuses = []
for line in sys.argv[1:]:
    sys.argv[1:] = line.split()
    statuses.append(main())
print(*statuses)
