import asyncio
import json
import time

import aiohttp

from benchmarks.rivals.common import CASES, CONCURRENCY, URL, finish, messages


async def main():
    queue, seconds, passes = iter(CASES), [], []

    async def work(session):
        for case in queue:
            body = {"model": "old", "messages": messages(case["input"]["note"])}
            started = time.perf_counter()
            async with session.post(f"{URL}/chat/completions", json=body) as response:
                reply = await response.json()
            seconds.append(time.perf_counter() - started)
            passes.append(json.loads(reply["choices"][0]["message"]["content"]) == case["expect"])

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(work(session) for _ in range(CONCURRENCY)))
    finish(sum(passes), seconds)


asyncio.run(main())
