"""A canary that the candidate hardly took part in cannot be promoted."""

from testkit.gateway import followed, gateway, openai_client, said
from testkit.project import noworse
from testkit.rollout import rollout, until


def test_a_candidate_is_promoted_only_once_the_apps_requests_reach_it(tmp_path):
    with gateway(tmp_path, "openai/old", "anthropic/new") as app, openai_client(app) as client:
        app.server.models.update(old="Hello", new="Hello")

        def canary(**given):
            before = rollout("status")["counts"].get("unsendable", 0)
            followed("canary", "100%")
            for _ in range(3):
                client.responses.create(model="old", input=said(), **given)
            until(lambda: given or rollout("status")["counts"].get("unsendable") == before + 3)
            assert noworse("rollout", "drill").code == 0
            return noworse("rollout", "promote")

        refused = canary()
        assert refused.code == 2 and "answered 3 of the" in refused.text, refused.text
        assert rollout("status")["answered_by"] == ["openai/old", "anthropic/new"]
        assert "openai_store=False" in app.log.read_text()
        rollout("rollback")
        assert canary(store=False).code == 0
        assert rollout("status")["answered_by"] == ["anthropic/new"]
