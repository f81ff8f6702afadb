import pytest

from tests.review.helpers import unlabelled


@pytest.fixture
def logs(project):
    """Twelve cases with no label."""
    project.cases = [unlabelled(number) for number in range(12)]
    return project
