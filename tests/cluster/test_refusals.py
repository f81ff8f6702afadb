"""What --ray does before it has a cluster."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("address", ["", "local", "head", "ray://127.0.0.1:10001", "--help:1"])
def test_only_a_running_clusters_address_is_taken(project, address):
    ran = project.migrate(f"--ray={address}")
    assert ran.code == 2
    assert "HOST:PORT" in ran.text
    assert not project.server.asked


def in_python(project, before, *arguments):
    project.write()
    script = f"import sys; {before}; from noworse.harness.cli import main; main({[*arguments]})"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def test_a_missing_extra_is_named(project):
    ran = in_python(project, "sys.modules['ray'] = None", "migrate", "--ray", "127.0.0.1:6379")
    assert ran.returncode == 2
    assert "[ray]" in ran.stderr
    assert not project.server.asked


def test_a_run_without_the_flag_needs_no_ray(project):
    assert in_python(project, "sys.modules['ray'] = None", "migrate").returncode == 0
