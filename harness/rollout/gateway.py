"""`serve` in the place of an app's vendor: one request, and its reply or error."""

from aiohttp import web

from noworse.harness.proxy.app_request import NotServed, read_app_request
from noworse.harness.proxy.exchange import Failure
from noworse.harness.proxy.relay import Connection
from noworse.harness.proxy.replies import failure_response
from noworse.harness.rollout.answers import Unanswered
from noworse.harness.rollout.dispatch import Dispatcher
from noworse.harness.rollout.failures import as_failure

_USER = "x-noworse-user"
_NOT_SERVED = Failure(404, "The gateway serves only model calls. Send this request to the vendor.")


async def pass_on(dispatcher: Dispatcher, request: web.Request) -> web.StreamResponse:
    path, content = request.match_info["path"], await request.read()
    if request.method != "POST":
        return failure_response(_NOT_SERVED)
    try:
        asked = read_app_request("", path, content, request.headers)
    except NotServed:
        return failure_response(_NOT_SERVED)
    whole = dispatcher.task.whole_request(asked)
    whole.connection = connection = Connection(request, asked)
    try:
        if whole.other:
            await dispatcher.pass_on(whole, whole.other)
        else:
            await dispatcher.answer(whole, request.headers.get(_USER))
    except Unanswered as error:
        # The vendor's own words, where the app can read them, are what its code expects.
        if whole.response is None:
            return await connection.fail(as_failure(error))
    assert whole.response is not None
    return await connection.finish(whole.response)
