"""Which tests need servers. They run first, so that no long file starts last, and `--no-servers` leaves them out."""

import functools
import re

# What a file that starts servers says, from the slowest to start to the quickest.
_STARTS = [r"\bRabbitMQ\b|\"rabbitmq\"|chaos/run", r"\bFleet\(|\bchromium\(", r"\b(Dev|Redis|Postgres|Process)\("]
_IN_PROCESS = len(_STARTS)


@functools.cache
def _rank(path):
    source = path.read_text()
    return next((rank for rank, pattern in enumerate(_STARTS) if re.search(pattern, source)), _IN_PROCESS)


def slowest_files_first(items):
    """Keeps the order within each file."""
    with_dev = {item.path for item in items if "dev" in item.fixturenames}
    return sorted(items, key=lambda item: (_rank(item.path), item.path not in with_dev, item.path))


def needs_a_server(item):
    return _rank(item.path) != _IN_PROCESS or "dev" in item.fixturenames or "postgres" in item.name
