import socket
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from noworse.core.errors import InputError, ProviderError
from noworse.harness.providers.local.host import LocalHost
from noworse.harness.providers.local.weights import locate
from tests.providers.local import tiny
from tests.providers.local.calls import chat, listening


def test_a_model_is_served_once_and_until_the_block_ends(tmp_path, folder):
    with LocalHost(tmp_path, print) as host:
        url = host.base_url("tiny")
        assert url.startswith("http://127.0.0.1:")
        assert host.base_url("tiny") == url
        assert chat(url)["usage"]["completion_tokens"] > 0
    assert not listening(url)


def test_a_gguf_file_is_served_as_it_is(tmp_path, host, folder, said):
    locate("tiny", tmp_path).gguf(print).rename(tmp_path / "my modèl.gguf")
    assert chat(host.base_url("my modèl.gguf"))["model"] == "my modèl"
    assert said == []


def test_a_shared_prefix_is_reported_as_cached(host, folder):
    url = host.base_url("tiny")
    usages = [chat(url, "x" * 50 + ending)["usage"] for ending in "ab"]
    first, second = (usage["prompt_tokens_details"]["cached_tokens"] for usage in usages)
    assert first == 0
    assert second > 50


def test_a_prompt_longer_than_the_context_is_rejected_not_cut(host, folder):
    with pytest.raises(HTTPError, match="400"):
        chat(host.base_url("tiny"), "x" * 600)


def test_no_web_page_is_allowed_to_read_a_reply(host, folder):
    request = Request(f"{host.base_url('tiny')}/models", headers={"Origin": "http://localhost:3"})
    with urlopen(request) as reply:
        assert not reply.headers["Access-Control-Allow-Origin"]


def test_a_module_in_the_users_folder_is_not_loaded_by_the_server(host, folder, monkeypatch):
    (folder / "xllamacpp.py").write_text("raise SystemExit")
    monkeypatch.chdir(folder)
    assert listening(host.base_url("tiny"))


def test_changed_weights_have_a_new_identity(host, folder):
    before = host.identity("tiny")
    assert host.identity("tiny") == before
    tiny.save(folder, tiny.files("F32"))
    assert host.identity("tiny") != before


def test_a_hub_models_identity_needs_no_download(host, cache):
    assert host.identity("acme/small") != host.identity("acme/large")
    assert not cache.exists()


@pytest.mark.parametrize("source", ["models/gone.gguf", "gone", "./a/b", "~nobody-here/x", ""])
def test_a_missing_file_is_not_looked_for_on_the_hub(host, source):
    with pytest.raises(InputError, match="does not exist"):
        host.identity(source)


def test_a_file_that_is_no_model_gives_the_servers_reason(tmp_path, host):
    (tmp_path / "page.gguf").write_text("<html>Not found</html>")
    with pytest.raises(ProviderError, match=r"page\.gguf.*expected 'GGUF'"):
        host.base_url("page.gguf")


def test_a_busy_port_is_named(host, folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ProviderError, match=f"Port {port} is taken"):
            host.base_url("tiny", port)


def test_without_the_extra_the_install_command_is_given(host, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(InputError, match=r"xllamacpp.*pip install 'PATH\[local\]'"):
        host.base_url("tiny")
