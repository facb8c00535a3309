"""Whether the standard `OTEL_*` settings ask for traces."""

import logging
import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.engine.traces.spans import Tracer

log = logging.getLogger(__name__)

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def tracer() -> "Tracer | None":
    """None if traces are off. Unusable settings only log a warning, since a platform may set them for every process."""
    if not (exporters := _exporters()):
        return None
    try:
        from orchestrator.engine.traces import exporting, spans

        return spans.Tracer(exporting.Exporter(exporters))
    except ImportError:
        log.warning("OTEL_* asks for traces, which need the extra: pip install 'gated-orchestrator[otel]'")
    except Exception as error:
        log.warning("No traces are sent, since the OTEL_* settings cannot be used: %s", error)
    return None


def _exporters() -> list[str]:
    """The SDK's names for the exporters that the settings ask for."""
    if _setting("OTEL_SDK_DISABLED") == "true":
        return []
    named = _setting("OTEL_TRACES_EXPORTER") or ("otlp" if any(map(_setting, _ENDPOINTS)) else "")
    protocol = _setting("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or _setting("OTEL_EXPORTER_OTLP_PROTOCOL")
    otlp = "otlp_proto_grpc" if protocol == "grpc" else "otlp_proto_http"
    return [otlp if name == "otlp" else name for name in named.replace(",", " ").split() if name != "none"]


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
