"""W&B's errors, and the names of the features that steptally lacks."""

from __future__ import annotations

from steptally import _core


class Error(_core.Error):
    """As `wandb.Error`."""


class UsageError(Error):
    """A call that W&B refuses too."""


class CommError(Error):
    """Never raised, since there is no server. Scripts catch it."""


# Those that the module shares with a run come first.
_OF_BOTH = """
    alert link_model log_artifact log_model mark_preempting pin_config_keys restore save
    use_artifact use_model
"""
OF_RUN = frozenset(
    f"""{_OF_BOTH}
    config_static display finish_artifact link_artifact log_code settings status to_html
    upsert_artifact write_logs
    """.split()
)
OF_MODULE = frozenset(
    f"""{_OF_BOTH}
    AlertLevel Api Artifact ArtifactTTL Audio Classes EvalTable Graph Html JoinedTable Molecule
    Object3D Plotly Settings Video agent api apis attach box3d catboost controller ensure_configured
    env gym helper integration jupyter keras lightgbm login patched plot plot_table profiler require
    sacred sagemaker_auth setup sklearn sweep teardown tensorboard tensorflow termsetup visualize
    xgboost
    """.split()
)
