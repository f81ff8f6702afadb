import pytest

from testkit.ray_cluster import ray_nodes
from tests.cluster.helpers import joinable


@pytest.fixture(scope="module")
def running_nodes():
    with ray_nodes(2, ON_A_NODE="yes") as nodes:
        yield nodes


@pytest.fixture
def nodes(running_nodes, monkeypatch):
    """A head and two nodes for workers, with their CPUs free."""
    running_nodes.order("idle")
    return joinable(running_nodes, monkeypatch)
