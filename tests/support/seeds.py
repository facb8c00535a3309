"""How many seeds or examples a random test tries: a few in `make test`, and many in `make chaos`."""

import os


def tries(few, many):
    return many if os.environ.get("TEST_MANY_SEEDS") else few
