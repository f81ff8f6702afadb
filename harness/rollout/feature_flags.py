"""An OpenFeature provider's say in who gets the candidate."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from noworse.core.errors import InputError
from noworse.harness.spec.sections import OpenFeatureSpec
from noworse.testgen.assertions.user_code import import_function

_FEATURE_TIMEOUT_SECONDS = 0.5

Feature = Callable[[str, bool], Awaitable[bool]]
"""Takes the user, and what to assume if the provider fails."""


def open_feature(spec: OpenFeatureSpec, migration: str, root: Path) -> Feature:
    try:
        from openfeature import api
        from openfeature.evaluation_context import EvaluationContext
    except ImportError:
        remedy = "Install noworse with its `openfeature` extra."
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
    evaluate = api.get_client(domain).get_boolean_value
    # Most providers block, even behind the SDK's async methods, and some ask a server each time.
    threads = ThreadPoolExecutor(16, "noworse-feature")

    async def feature(user: str, default: bool) -> bool:
        asked = threads.submit(evaluate, spec.flag, default, EvaluationContext(user))
        try:
            return await asyncio.wait_for(asyncio.wrap_future(asked), _FEATURE_TIMEOUT_SECONDS)
        except TimeoutError:
            return default

    return feature
