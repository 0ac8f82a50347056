"""How much more memory this process may take."""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def spare_bytes() -> float:
    """Return the least that the machine, its container or `ulimit -v` leaves. Swap is no help."""
    if sys.platform == "win32":  # It promises no memory that it lacks, so numpy's own error serves.
        return math.inf
    import resource

    page, mapped, private = os.sysconf("SC_PAGE_SIZE"), 0, 0
    with suppress(OSError):  # Only Linux has this file.
        mapped, resident, of_files = map(int, Path("/proc/self/statm").read_text().split()[:3])
        private = resident - of_files
    spare = [(os.sysconf("SC_PHYS_PAGES") - private) * page]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            spare.append(int(Path(path).read_text()) - private * page)
    if (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        spare.append(addresses - mapped * page)
    return max(min(spare), 0)
