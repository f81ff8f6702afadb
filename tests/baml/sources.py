"""BAML projects made from text, and the requests that they render."""

import json
from pathlib import Path

from noworse.baml.project import Project
from noworse.baml.runtime import Runtime

SHOP = Path(__file__).with_name("shop.baml").read_text()


def project_of(source, **others):
    files = {"main.baml": source} | {f"{name}.baml": text for name, text in others.items()}
    return Project(Path("baml_src"), files)


def function(parameters, prompt, result="string"):
    return (
        f'function F({parameters}) -> {result} {{\n  client "ollama/m"\n  prompt #"{prompt}"#\n}}\n'
    )


def body(project, args, name="F", client=None, env=None):
    runtime = Runtime(project, name, client or project.function(name).client, env or {})
    return json.loads(runtime.request(args).body)


def rendered(project, args=None):
    (message,) = body(project, args or {})["messages"]
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)
