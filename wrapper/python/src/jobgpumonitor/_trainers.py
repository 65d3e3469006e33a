"""Reports what training frameworks log, whichever loggers they are set to use."""

from __future__ import annotations

from functools import wraps
from typing import Any

from . import log


def patch_transformers(callbacks: Any) -> None:
    on_log = callbacks.CallbackHandler.on_log

    @wraps(on_log)
    def observed(self: Any, args: Any, state: Any, control: Any, logs: Any, **kwargs: Any) -> Any:
        log(logs, step=getattr(state, "global_step", None))
        return on_log(self, args, state, control, logs, **kwargs)

    callbacks.CallbackHandler.on_log = observed


def patch_lightning(connectors: Any) -> None:
    connector = getattr(connectors, "_LoggerConnector", None) or connectors.LoggerConnector
    log_metrics = connector.log_metrics

    @wraps(log_metrics)
    def observed(self: Any, metrics: Any, *args: Any, **kwargs: Any) -> Any:
        if metrics:
            log(metrics, step=self.trainer.global_step)
        return log_metrics(self, metrics, *args, **kwargs)

    connector.log_metrics = observed
