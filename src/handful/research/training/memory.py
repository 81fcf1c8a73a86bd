"""Keeps one step's memory for the next.

By default glibc hands large freed blocks back to the system, and every step then pays for their pages again: a
quarter of the time of a Conv-4 episode on a CPU.
"""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """For the whole process: reuse blocks of up to 32 MiB, and hold up to 1 GiB of free ones. Only with glibc."""
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(M_MMAP_THRESHOLD, 2**25)
        library.mallopt(M_TRIM_THRESHOLD, 2**30)
