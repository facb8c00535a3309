import pytest
from together.company import Company


@pytest.fixture
def company(databases):
    """On SQLite. A module whose point is the SQL takes `database` instead."""
    return Company(databases.emptied("sqlite"))
