"""A flag at an OpenFeature provider, which has a say in who gets the candidate."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from noworse.core.errors import InputError
from noworse.harness.spec.rollout import OpenFeatureSpec
from noworse.testgen.rules.outside import import_function

Feature = Callable[[str, bool], Awaitable[bool]]
"""Takes the user, and what to assume if the provider fails."""


def open_feature(spec: OpenFeatureSpec, migration: str, root: Path) -> Feature:
    try:
        from openfeature import api
        from openfeature.evaluation_context import EvaluationContext
    except ImportError:
        remedy = "Run `pip install 'noworse[openfeature]'`."
        raise InputError("`rollout.openfeature` needs its SDK.", remedy) from None

    # A domain with no provider of its own falls back on the app's.
    domain = f"noworse.{migration}"
    if spec.provider:
        make = import_function(spec.provider, str(root.resolve()))
        try:
            api.set_provider_and_wait(make(), domain)
        except Exception as error:
            problem = f"`{spec.provider}` gave no working provider: {error}."
            raise InputError(problem, "Have it return an OpenFeature provider.") from None
    client = api.get_client(domain)

    async def feature(user: str, default: bool) -> bool:
        return await client.get_boolean_value_async(spec.flag, default, EvaluationContext(user))

    return feature
