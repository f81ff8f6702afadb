import pytest

from tests.baml.sources import SHOP, project_of


@pytest.fixture(scope="session")
def shop():
    return project_of(SHOP)
