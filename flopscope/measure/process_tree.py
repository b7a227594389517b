"""What /proc says about the measured processes: memory, ranks, and work that cannot be seen."""

import contextlib
import os
import re
import time
from collections.abc import Iterable

import psutil

from flopscope.backends import Backend, Launch
from flopscope.measure import opencl_use
from flopscope.measure.ranks import job_of
from flopscope.profile.stored import Sample, StoredProfile
from flopscope.regions.store import VARIABLE as REGIONS_VARIABLE
from flopscope.system import procfs
from flopscope.text import listed

# Every ROCm process opens this to reach its GPUs.
AMD_GPU_DEVICE = "/dev/kfd"

# Programs that have a daemon or another host start the real work.
_STARTS_WORK_ELSEWHERE = frozenset(
    {"srun", "flux", "jsrun", "lrun", "aprun", "ibrun", "sbatch", "bsub", "qsub", "docker"}
)
# These do so as the command itself, or for an MPI launcher.
_REMOTE_SHELLS = frozenset({"ssh", "rsh"})
_MPI_LAUNCHERS = ("mpirun", "mpiexec", "orterun", "prterun")

# Helpers of Python's multiprocessing and of Open MPI, which end when they see their program gone.
_ENDS_WITH_ITS_PROGRAM = re.compile(
    r"\.resource_tracker\b|multiprocessing\.forkserver|^([^\0]*/)?(orted|prte)\0"
)
# The software counter's own (native/counter/tracer.c).
_TRACER = "flopscope-exec"
_HELPERS_SECONDS = 2.0
_POLL_SECONDS = 0.005

# However many processes there are, looking takes this much CPU time, then this share of a core.
_FREE_SECONDS = 0.05
_LOOKING_SHARE = 0.01


class ProcessTree(Backend):
    """Looks at each sample, so a process that lives between two of them is missed."""

    name = "processes"

    def __init__(self, *, counting: bool = True, amd_counted: bool = False) -> None:
        self._counting = counting
        self._command: str | None = None
        self._environment: dict[bytes, bytes] = {}
        self._root = 0
        self._launched_at = 0.0
        self._made = time.monotonic()
        self._spent = 0.0
        self._names: set[str] = set()
        self._ranks: dict[int, int] = {}
        self._alive: set[psutil.Process] = set()
        self._peak_memory = 0
        self._has_amd_gpus = not amd_counted and os.path.exists(AMD_GPU_DEVICE)
        self._used_amd_gpu = False
        self._may_use_opencl = opencl_use.possible()
        self._used_opencl = False
        # Names by pid, once a launched command has ended.
        self._survivors: dict[int, str | None] | None = None

    def prepare(self, launch: Launch) -> None:
        self._command = os.path.basename(launch.argv[0])
        self._environment = launch.environment

    def started(self, pid: int) -> None:
        self._root = pid
        self._launched_at = psutil.Process(pid).create_time()

    def attach(self, *pids: int) -> None:
        self._root = pids[0]
        self._alive = _running(pids)

    def sample(self, sample: Sample) -> None:
        if self._spent > _FREE_SECONDS + _LOOKING_SHARE * (time.monotonic() - self._made):
            return
        began = time.thread_time()
        # Orphans have left the tree, but are still the program's.
        orphans = (process.pid for process in self._alive if not has_ended(process))
        self._alive = _running(procfs.family(self._root, *orphans))
        for process in sorted(self._alive, key=lambda process: process.create_time()):
            self._look_at(process)
        self._spent += time.thread_time() - began

    def ending(self) -> None:
        """One that is let go and then ends at once has still done work that was not counted."""
        if self._command is None or not self._counting:
            return
        running = self._outliving([process.pid for process in self._alive] + self._marked())
        helpers = {
            pid
            for pid, name in running.items()
            if name == _TRACER
            or _ENDS_WITH_ITS_PROGRAM.search(procfs.read_text(f"/proc/{pid}/cmdline"))
        }
        deadline = time.monotonic() + _HELPERS_SECONDS
        while running and running.keys() <= helpers and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            running = self._outliving(running)
        self._survivors = running

    def fill(self, profile: StoredProfile) -> None:
        profile.peak_memory_bytes = self._peak_memory or None
        for process in profile.processes:
            process.rank = self._ranks.get(process.pid or 0)
        if not self._counting:
            return
        names = self._names | {process.name for process in profile.processes if process.name}
        for launcher in self._launchers(names):
            profile.miss_cpu_work(
                f"{launcher} starts its work elsewhere, where it is not counted. "
                f"Put flopscope inside it: {launcher} ... flopscope run PROGRAM"
            )
        if self._used_amd_gpu:
            profile.miss_gpu_work(
                "The program used an AMD GPU, whose work is not counted. "
                "`flopscope run --gpu fast` counts it with rocprofv3, which runs kernels one at a "
                "time: those that wait for each other then hang. `flopscope import` reads "
                "rocprofv3's own files."
            )
        if self._used_opencl:
            profile.miss_gpu_work(
                "The program used a GPU through OpenCL, whose work is not counted. To count its "
                "kernels, run them on a CPU device, such as PoCL's."
            )
        if self._survivors is not None:
            counted = {process.pid for process in profile.processes if process.pid}
            _note_survivors(profile, self._outliving(counted) | self._survivors)

    def _look_at(self, process: psutil.Process) -> None:
        pid = process.pid
        self._names.add(procfs.status_field(pid, "Name") or "")
        self._peak_memory = max(self._peak_memory, procfs.peak_memory(pid) or 0)
        if self._has_amd_gpus and not self._used_amd_gpu:
            is_open = AMD_GPU_DEVICE in procfs.open_paths(pid)
            self._used_amd_gpu = is_open and not opencl_use.only_lists_devices(procfs.maps(pid))
        if self._may_use_opencl and not self._used_opencl:
            self._used_opencl = opencl_use.seen_in(pid)
        if pid not in self._ranks and any(name.startswith(_MPI_LAUNCHERS) for name in self._names):
            job = job_of(environment_of(process))
            if job and pid != self._root:
                self._ranks[pid] = job.rank

    def _launchers(self, names: set[str]) -> list[str]:
        found = names & _STARTS_WORK_ELSEWHERE
        if any(name.startswith(_MPI_LAUNCHERS) for name in names) and names & _REMOTE_SHELLS:
            found.add("mpirun")
        if self._command and self._command in _STARTS_WORK_ELSEWHERE | _REMOTE_SHELLS:
            found.add(self._command)
        return sorted(found)

    def _outliving(self, pids: Iterable[int]) -> dict[int, str | None]:
        return {
            process.pid: procfs.status_field(process.pid, "Name")
            for process in _running(pids)
            # A pid from inside a namespace is some older process's out here.
            if process.pid != self._root and process.create_time() >= self._launched_at
        }

    def _marked(self) -> list[int]:
        """Even an orphan that no sample saw has this run's own value of the regions' variable."""
        name = os.fsencode(REGIONS_VARIABLE)
        mark = self._environment.get(name)
        later = _running(pid for pid in psutil.pids() if mark and pid > self._root)
        return [process.pid for process in later if environment_of(process).get(name) == mark]


def _note_survivors(profile: StoredProfile, survivors: dict[int, str | None]) -> None:
    if survivors:
        names = listed((f"{survivors[pid]} ({pid})" for pid in sorted(survivors)), most=5)
        profile.miss_cpu_work(
            f"Still running when the command ended: {names}. Their later work is not counted."
        )


def has_ended(process: psutil.Process) -> bool:
    """A zombie whose other threads go on has not."""
    try:
        return not process.is_running() or (
            process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        )
    except psutil.Error:
        return True


def _running(pids: Iterable[int]) -> set[psutil.Process]:
    """Unlike a pid, a Process is never taken for a later one."""
    found = set()
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            found.add(psutil.Process(pid))
    return {process for process in found if not has_ended(process)}


def environment_of(process: psutil.Process) -> dict[bytes, bytes]:
    try:
        return {os.fsencode(name): os.fsencode(value) for name, value in process.environ().items()}
    except psutil.Error:
        return {}
