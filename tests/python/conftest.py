import os

from hypothesis import HealthCheck, settings

# Set before any framework is imported, and inherited by every process that a test starts: no
# telemetry, no cluster detection, loopback only.
os.environ.update(
    DO_NOT_TRACK="true",
    GLOO_SOCKET_IFNAME="lo",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    HWLOC_COMPONENTS="-gl",
    JAX_PLATFORMS=os.environ.get("JAX_PLATFORMS", "cpu"),
    MLFLOW_DISABLE_TELEMETRY="true",
    OMP_NUM_THREADS="1",
    PJRT_DEVICE="CPU",
    TPU_SKIP_MDS_QUERY="1",
)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
