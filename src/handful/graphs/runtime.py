"""The one place that starts onnxruntime, so that its telemetry is always off, and that knows the devices."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from handful.errors import EncoderError

CPU = "cpu"
NVIDIA = ("cuda", "tensorrt")
CGROUP = Path("/sys/fs/cgroup")
QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # of cgroups version 2, and 1
PROVIDER_OPTIONS = {
    "cuda": {"use_tf32": "0"},  # by default, float32 products keep only 10 bits of each factor
    "coreml": {"ModelFormat": "MLProgram"},  # the default format lacks a transformer's operators, and uses the CPU
}
_SUFFIX = "ExecutionProvider"


@cache
def available_cores() -> int:
    """The cores that this process may use: its affinity and its container's quota count."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in QUOTA_FILES:  # joblib counts alike, but importing it slows the first answer
        with suppress(OSError, ValueError):  # no such files, or the quota "max"
            quota, period = map(int, " ".join((CGROUP / name).read_text() for name in names).split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


def device_kind(device: str) -> str:
    """Such as "cuda" for "CUDA:1"."""
    return str(device).lower().partition(":")[0]


def provider_for(device: str) -> tuple[str, dict[str, str]]:
    """onnxruntime's provider and its options, for a device such as "cuda", "cuda:1" or "coreml"."""
    import onnxruntime

    kind, colon, number = str(device).lower().partition(":")
    present = {name.removesuffix(_SUFFIX).lower(): name for name in onnxruntime.get_available_providers()}
    present.pop("azure", None)  # it calls a web service, and runs nothing here
    if kind not in present or (colon and not number.isdecimal()):
        cure = "replace the package onnxruntime with onnxruntime-gpu, or " if kind in NVIDIA else ""
        raise EncoderError(f"This onnxruntime has no device {device!r}: {cure}choose from {', '.join(present)}.")
    return present[kind], PROVIDER_OPTIONS.get(kind, {}) | ({"device_id": number} if number else {})


def open_session(graph: bytes | Path, device: str = CPU, save_as: Path | None = None, threads: int = 1) -> Any:
    """An `onnxruntime.InferenceSession` that works on the calling thread. Several may call its `run` at once.

    Args:
        save_as: Where to write the optimised graph. It then stops short of optimisations for one kind of processor.
        threads: How many work on one run, the caller's included.
    """
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Further threads sleep between runs.
    options.log_severity_level = 4  # failures reach the caller as exceptions
    if save_as:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = os.fspath(save_as)
    provider = provider_for(device)
    if device_kind(device) == "tensorrt":
        os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")  # its provider has no option for this
    if device_kind(device) in NVIDIA:
        onnxruntime.preload_dlls()  # or it does not find the CUDA libraries that pip installed
    session = onnxruntime.InferenceSession(graph, options, providers=[provider], enable_fallback=0)
    if provider[0] not in session.get_providers():  # without its driver, onnxruntime goes on with the CPU
        raise EncoderError(f"The device {device!r} did not start: check its driver and libraries, or choose cpu.")
    session.disable_fallback()  # or a run that fails on the device is done again on the CPU
    return session
