"""`chat.prompt`: the user's message, made from a case's input."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from noworse.core.cases import Case
from noworse.core.errors import InputError, Where
from noworse.core.messages import Message, as_text
from noworse.core.shapes import ANY, Scalar, Shape
from noworse.testgen.corpus.media import with_media
from noworse.testgen.corpus.system_prompt import PARTS, variables


class MessageTemplate:
    """Raises `InputError` for a template that does not compile."""

    def __init__(self, source: str, where: Where) -> None:
        from jinja2 import StrictUndefined, TemplateSyntaxError, meta, nodes
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        self.source = source
        jinja = ImmutableSandboxedEnvironment(undefined=StrictUndefined, finalize=_printed)
        try:
            tree = jinja.parse(source)
            self._template = jinja.from_string(source)
        except TemplateSyntaxError as error:
            problem = f"Line {error.lineno} of `chat.prompt` is not valid Jinja: {error.message}"
            raise InputError(problem, "Put literal braces in {% raw %}.", where) from None
        names = sorted(meta.find_undeclared_variables(tree))
        if taken := [name for name in names if name in PARTS]:
            problem = f"`chat.prompt` uses `{taken[0]}`, which is a part of the request."
            raise InputError(problem, "Give the variable another name.", where)
        if not names:
            problem = "`chat.prompt` has no variable, and names no file that has one."
            raise InputError(problem, "Write a template such as `Translate: {{ text }}`.", where)
        outputs = (node for output in tree.find_all(nodes.Output) for node in output.nodes)
        uses = Counter(node.name for node in tree.find_all(nodes.Name))
        uses.subtract(node.name for node in outputs if isinstance(node, nodes.Name))
        self.variables: dict[str, Shape] = {n: ANY if uses[n] else Scalar("string") for n in names}
        """One that is only printed is text, however it is written."""

    def render(self, values: Mapping[str, Any], case: Case) -> str:
        try:
            return self._template.render(values)
        except Exception as error:
            problem = f"Case `{case.id}` cannot fill `chat.prompt`: {error}."
            raise InputError(problem, "Give it under `input`.", case.where) from None


def conversation_of(case: Case, template: MessageTemplate | None) -> list[Message]:
    """A case that has `messages` and none of the template's variables is sent as it is."""
    messages: list[Message] = with_media(case.input).get("messages", [])
    if template is None or (messages and template.variables.keys().isdisjoint(case.input)):
        return messages
    return [*messages, {"role": "user", "content": template.render(variables(case.input), case)}]


def _printed(value: Any) -> Any:
    """Data is printed as JSON, and not as Python would."""
    return as_text(value) if isinstance(value, dict | list | bool | None) else value
