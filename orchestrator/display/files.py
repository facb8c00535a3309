"""A file in words."""

from orchestrator_client.values import JsonObject


def size(count: int) -> str:
    """In the decimal units that file managers use."""
    if count < 1_000:
        return "1 byte" if count == 1 else f"{count} bytes"
    tenths = (count + 50_000) // 100_000
    return f"{count / 1e3:.0f} kB" if count < 999_500 else f"{tenths // 10}.{tenths % 10} MB"


def named(file: JsonObject) -> str:
    return f"{file['name']} (file, {size(file['size'])})"
