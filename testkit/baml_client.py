"""BAML's own client, as the user's app runs it, against a server on loopback."""

from pathlib import Path

from noworse.baml.clients import Client
from noworse.baml.compiler import compile_files, explain
from noworse.baml.project import Project
from noworse.baml.runtime import _CLASSES, _ENUMS, Runtime, Unparseable

_FUNCTION = 'function Echo() -> string {\n  client Own\n  prompt #"{{ _.role("user") }} Hi."#\n}\n'
_AWS = {"region": "us-east-1", "access_key_id": "test", "secret_access_key": "test"}


class BamlClient:
    """A function that returns the reply's text, on a client for the server's model `m`."""

    def __init__(self, server, provider, **options):
        reach = {"base_url": server.url, "api_key": "test"}
        if provider == "aws-bedrock":
            reach = {"endpoint_url": server.root, **_AWS}
        self.client = Client("Own", provider, {"model": "m", **reach, **options})
        self.project = Project(Path("baml_src"), {"main.baml": _FUNCTION + self.client.source()})
        self._baml = compile_files(self.project.folder, self.project.files)
        self.runtime = Runtime(self.project, "Echo", "Own", {})
        self.error = None

    async def text(self):
        """What the user's app would get. None where it would get an exception."""
        context = self._baml.create_context_manager()
        try:
            result = await self._baml.call_function(
                "Echo", {}, context, None, None, [], {}, {}, None
            )
            return result.cast_to(_ENUMS, _CLASSES, _CLASSES, False, self._baml)
        except BaseException as error:
            self.error = explain(error)
            return None

    def our_text(self, body):
        """What noworse takes `text` to be for this reply."""
        try:
            return self.runtime.reply_text(body)
        except Unparseable:
            return None
