import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
from tenacity import Retrying, stop_after_delay, wait_fixed

from tests.providers.local import tiny
from tests.providers.local.calls import chat, free_port, listening
from tests.providers.local.hub import Hub

NOWORSE = [sys.executable, "-c", "from noworse.harness.cli import main; main()"]


@pytest.fixture
def hub():
    with Hub(tiny.files() | {"pytorch_model.bin": b"unwanted"}) as running:
        yield running
        running.shutdown()


@pytest.fixture
def start(project, folder, hub, tmp_path):
    """Starts `noworse host` in a project whose models `new` and `remote` are local."""
    project.models["new"]["local"] = "tiny"
    project.models["remote"] = {"local": "acme/tiny"}
    env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    env |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hub")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    def start(*arguments):
        project.write()
        process = subprocess.Popen(
            [*NOWORSE, "host", *arguments], env=env, start_new_session=True, **pipes
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        yield start


def address(process):
    return process.stdout.readline().strip() or pytest.fail(process.stderr.read())


def test_it_listens_where_the_models_baml_client_points_until_ctrl_c(project, start):
    url = f"http://127.0.0.1:{free_port()}/v1"
    project.baml = project.baml.replace('"URL"\n    model "new"', f'"{url}"\n    model "new"')
    process = start("new")
    assert address(process) == url
    assert chat(url)["choices"]
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(120) == 0
    assert "Traceback" not in process.stderr.read()
    assert not listening(url)


def test_the_server_dies_with_a_parent_that_is_killed(start):
    process = start("new", "--port", "0")
    url = address(process)
    assert listening(url)
    process.kill()
    for attempt in Retrying(stop=stop_after_delay(60), wait=wait_fixed(0.02), reraise=True):
        with attempt:
            assert not listening(url)


def test_a_hub_model_is_fetched_once_and_then_needs_no_network(start, hub):
    assert chat(address(start("remote")))["choices"]
    assert not any(path.endswith(".bin") for path in hub.requested)
    hub.requested.clear()
    assert chat(address(start("remote")))["choices"]
    assert hub.requested == []


def test_a_second_quantization_announces_no_download(project, start):
    project.models["small"] = {"local": "acme/tiny:Q4_0"}
    told = []
    for name in ("remote", "small"):
        address(process := start(name))
        os.killpg(process.pid, signal.SIGINT)
        told.append(process.stderr.read())
    assert ["Downloading" in each for each in told] == [True, False] and "Converting" in told[1]


def test_an_unsupported_hub_model_is_refused_before_its_weights_are_fetched(start, hub):
    hub.files = tiny.files(model_type="gemma3")
    process = start("remote")
    assert process.wait(120) == 2
    assert "gemma3" in process.stderr.read()
    assert not any(path.endswith(".safetensors") for path in hub.requested)


def test_a_failed_download_gives_its_cause_and_no_traceback(project, start):
    project.models["remote"]["local"] = "acme/absent"
    process = start("remote")
    assert process.wait(120) == 3
    message = process.stderr.read()
    assert "`acme/absent` is no folder here, and its download failed" in message
    assert "Traceback" not in message


def test_a_name_that_is_no_local_model_gets_the_nearest_one(project):
    project.models["smol-135m"] = {"local": "acme/tiny"}
    ran = project.run("host", "Smol135M")
    assert ran.code == 2
    assert "Did you mean `smol-135m`?" in ran.text
