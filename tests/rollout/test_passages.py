"""What an app writes inside its system prompt keeps its place in production too."""

from noworse import Router
from testkit.project import noworse
from testkit.rollout import HELLO, passed, rollout


def test_a_filled_placeholder_reaches_the_incumbent_and_the_shadows_new_prompt(shop):
    shop.keep("eligible", 15)
    shop.file("prompts/refund.md", "Notes: {notes}\nBe brief.")
    shop.file("prompts/new.md", "Be kind.\nNotes: {notes}")
    shop.migration["candidates"] = [{"model": "new", "prompt": "prompts/new.md"}]
    passed(shop)
    rollout("shadow", "100%")
    shop.server.models.update(old="Hello.", new="Hello.")
    shop.server.asked.clear()
    with Router() as router:
        router.chat([{"role": "system", "content": "Notes: a regular\nBe brief."}, *HELLO])
    assert noworse("shadow", "--once").code == 0
    assert {(asked.model, *asked.messages[:-1]) for asked in shop.server.asked} == {
        ("old", ("system", "Notes: a regular\nBe brief.")),
        ("new", ("system", "Be kind.\nNotes: a regular")),
    }
