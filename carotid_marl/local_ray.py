"""Joining a Ray cluster, or starting a private Ray that talks to nothing outside this machine."""

import os
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from carotid_marl.errors import UsageError

NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled"}
HOME_VARIABLES = ("HOME", "USERPROFILE")  # Windows reads only the second.
LOOPBACK_INTERFACES = {"darwin": "lo0", "win32": "Loopback Pseudo-Interface 1"}


def _loopback() -> dict[str, str]:
    interface = LOOPBACK_INTERFACES.get(sys.platform, "lo")
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Otherwise Ray finds its address by way of a public DNS server.
        "GLOO_SOCKET_IFNAME": interface,
        "NCCL_SOCKET_IFNAME": interface,
    }


def loopback_environment(home: Path) -> dict[str, str]:
    """Variables that keep Ray's processes on 127.0.0.1. They get `home` as a private home folder."""
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")  # Without it, Ray probes cloud metadata servers.
    return NO_REPORTS | _loopback() | dict.fromkeys(HOME_VARIABLES, str(home)) | {"PYTHONUSERBASE": site.getuserbase()}


@contextmanager
def ray_session(address: str | None = None, num_cpus: int | None = None) -> Iterator[None]:
    """Joins `address` or `$RAY_ADDRESS` (which `ray job submit` sets). Without either it starts a private Ray."""
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    local = address == "local"
    if num_cpus and not local:
        raise UsageError("--ray-num-cpus sizes a private Ray; a cluster has its own CPUs")
    own_home = str(Path.home())
    on_loopback = local or address.removeprefix("ray://").startswith(("127.", "localhost"))
    joining = NO_REPORTS | (_loopback() if on_loopback else {})
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,  # Windows keeps files that are still open.
        mock.patch.dict(os.environ, loopback_environment(Path(home)) if local else joining),
    ):
        import ray

        options: dict[str, Any] = {}
        if on_loopback:
            ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # Read at import, which may have come earlier.
        if local:
            options = {"num_cpus": num_cpus, "include_dashboard": False, "_node_ip_address": "127.0.0.1"}
        ray._raylet.AuthenticationTokenLoader.instance().reset_cache()  # An earlier session had another token.
        try:
            ray.init(address, logging_level="ERROR", **options)
        except ConnectionError as error:
            raise UsageError(f"cannot reach Ray at {address}: {error}") from error
        # Ray's processes keep the private home, which is deleted with all in it.
        os.environ.update(dict.fromkeys(HOME_VARIABLES, own_home))
        try:
            yield
        finally:
            ray.shutdown()
