"""Connects to a Ray cluster, or starts a private one."""

import logging
import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from handful.errors import InputError, require_extra
from handful.graphs.runtime import available_cores

LOCAL = "local"


@contextmanager
def connected(address: str) -> Iterator[None]:
    """`address` is `local`, `auto` or the head node's HOST:PORT."""
    if address.startswith("ray://"):
        raise InputError(
            f"The Ray Client at {address} is not supported: run this command on a node of the cluster with "
            "--ray auto, or send it there with ray job submit."
        )
    require_extra("ray", "ray")
    from unittest.mock import patch  # It is slow to import, and `predict` loads this module without Ray too.

    with tempfile.TemporaryDirectory() as home:
        with patch.dict(os.environ, private_environment(Path(home)) if address == LOCAL else {}):
            import ray

            size = {"num_cpus": available_cores(), "include_dashboard": False} if address == LOCAL else {}
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **size)
            except (ConnectionError, ValueError, RuntimeError) as error:
                cause = str(error).strip().partition("\n")[0].rstrip(".")
                raise InputError(f"Ray at {address} cannot be used ({cause}): check it with ray status.") from error
        # Ray reports a worker's death on standard output, among the rows, even without `log_to_driver`.
        with patch("ray._private.worker.print_to_stdstream", create=True):
            try:
                yield
            finally:
                ray.shutdown()


def private_environment(home: Path) -> dict[str, str]:
    """Variables under which a new Ray node uses loopback and contacts nobody. `home` is an empty folder.

    Even with usage statistics off, a head node asks the clouds' metadata services where it runs, unless its home
    folder holds a cluster configuration.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every platform, this chooses loopback
    }
