import pytest

from testkit.project import wrong_on
from tests.review.helpers import harvest, unlabelled


@pytest.fixture
def logs(project):
    """Twelve cases with no label."""
    project.cases = [unlabelled(number) for number in range(12)]
    return project


@pytest.fixture
def one(logs, server):
    """The candidate says `Nowhere` on `c3` alone, and a harvest has found that."""
    server.models["new"] = wrong_on(lambda number: number == 3)
    harvest(logs)
    return logs
