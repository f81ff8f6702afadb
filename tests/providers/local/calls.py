"""Plain HTTP calls to a served model."""

import json
import socket
from urllib.parse import urlsplit
from urllib.request import urlopen


def post(url, body):
    with urlopen(url, json.dumps(body).encode(), timeout=120) as reply:
        return json.load(reply)


def chat(base_url, text="hi", max_tokens=4):
    messages = [{"role": "user", "content": text}]
    body = {"messages": messages, "max_tokens": max_tokens, "temperature": 0}
    return post(f"{base_url}/chat/completions", body)


def listening(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]
