"""What keeps the tests and the benchmarks on this machine."""

import os


def stay_offline() -> None:
    """No telemetry, no cluster detection, loopback only, here and in every process started later.

    Call it before any framework is imported.
    """
    os.environ.update(
        DO_NOT_TRACK="true",
        GLOO_SOCKET_IFNAME="lo",
        HF_HUB_DISABLE_TELEMETRY="1",
        HF_HUB_OFFLINE="1",
        HWLOC_COMPONENTS="-gl",
        MLFLOW_DISABLE_TELEMETRY="true",
        TPU_SKIP_MDS_QUERY="1",
    )
