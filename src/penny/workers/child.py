"""A worker's own side."""

import ctypes
import json
import os
import resource
import signal
import sys
from collections.abc import Callable

MEMORY_BYTES = 512 * 2**20
_PR_SET_PDEATHSIG = 1


def serve(do_job: Callable[..., object]) -> None:
    """Do the slow imports first, since only the jobs are timed."""
    daemon_pid, cpu_s = int(sys.argv[1]), float(sys.argv[2])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file would hold the job's text.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        inherited = resource.getrlimit(resource.RLIMIT_AS)[0]
        if inherited == resource.RLIM_INFINITY or inherited > MEMORY_BYTES:
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    if os.getppid() != daemon_pid:
        return
    for line in sys.stdin.buffer:
        # This timer counts CPU time, and its signal ends the process even in the middle of C code.
        signal.setitimer(signal.ITIMER_PROF, cpu_s)
        answer = do_job(*json.loads(line))
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(answer), flush=True)
