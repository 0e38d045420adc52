"""Prepares the process: no telemetry, no proxy for loopback, and standard streams that are safe.

Each layer imports this before any library.
"""

import os

from .streams import protect_streams


def bypass_proxy(*hosts: str) -> None:
    """If the environment names a proxy, add loopback to the hosts that are reached without it.

    Every HTTP and websocket library reads these variables, and child processes inherit them.

    Parameters
    ----------
    *hosts : str
        Other names of this machine, beside the usual three.
    """
    names = {name.lower() for name, value in os.environ.items() if value}
    if not any(name.endswith("_proxy") for name in names - {"no_proxy"}):
        return
    given = ",".join(os.environ.get(name, "") for name in ("no_proxy", "NO_PROXY")).split(",")
    direct = [*filter(None, map(str.strip, given)), "localhost", "127.0.0.1", "::1", *hosts]
    # Most libraries take "*" for every host only when it stands alone.
    value = "*" if "*" in direct else ",".join(dict.fromkeys(direct))
    os.environ.update(no_proxy=value, NO_PROXY=value)


os.environ.update(
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    OPENVINO_TELEMETRY_OPTOUT="1",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
)
bypass_proxy()
protect_streams()
