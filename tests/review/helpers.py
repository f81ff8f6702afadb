"""A harvest and a review, as a user goes through them."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Thread
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from noworse.harness.plan.plans import Selection, make_plans
from noworse.harness.review.blind_review import Review
from noworse.harness.review.disagreements import Disagreements
from noworse.harness.review.review_server import ReviewServer
from noworse.harness.spec.workspace import load_workspace
from testkit.project import case, noworse


def unlabelled(number, **extra):
    return {key: value for key, value in case(number, **extra).items() if key != "expect"}


def harvest(project, *arguments):
    return project.run("harvest", "--json", *arguments)


def directions(ran, kind="disagreements"):
    return {row["id"]: row["direction"] for row in ran.json[kind]}


def listed():
    return noworse("harvest", "--list", "--json")


def saved(project, file="corpus/cases.jsonl"):
    records = map(json.loads, (project.root / file).read_text().splitlines())
    return {record["id"]: record for record in records}


def failing(side="New"):
    """The labelled cases that a side fails, by the gate's own account."""
    ran = noworse("migrate", "--json", "--exhaustive")
    return ran.candidate["broke" if side == "New" else "fixed"]


class Visitor:
    """The review server, as the page's script uses it."""

    def __init__(self, url):
        self.url = url

    def send(self, path, body=None, **headers):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        try:
            reply = build_opener(ProxyHandler({})).open(Request(self.url + path, data, headers))
        except HTTPError as refusal:
            reply = refusal
        with reply:
            return reply.status, reply.read().decode()

    def items(self):
        count = len(json.loads(self.send("progress")[1])["choices"])
        return [json.loads(self.send(f"items/{index}")[1]) for index in range(count)]

    def choose(self, index, choice, **typed):
        status, text = self.send(f"items/{index}", {"choice": choice, **typed})
        return None if status == 200 else json.loads(text)["error"]

    def side_without(self, index, word):
        item = json.loads(self.send(f"items/{index}")[1])
        sides = [s for s in ("left", "right") if item[s] and word not in json.dumps(item[s])]
        return "both" if len(sides) == 2 else sides[0]

    def index_of(self, words):
        return next(n for n, item in enumerate(self.items()) if words in json.dumps(item["input"]))

    def reject_all_with(self, word):
        for index, item in enumerate(self.items()):
            answers = item["left"], item["right"], *item["others"]
            good = [n for n, each in enumerate(answers) if each and word not in json.dumps(each)]
            assert self.choose(index, "some", accepted=good) is None


def signature():
    return make_plans(load_workspace(), Selection())[0].task.signature


@contextmanager
def reviewing():
    workspace = load_workspace()
    with Disagreements(workspace.state) as table:
        review = Review(make_plans(workspace, Selection()), table)
        with ReviewServer(review) as server:
            Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield Visitor(server.url)
            finally:
                server.shutdown()


def harvest_aside(project):
    """Playwright's event loop has this thread."""
    with ThreadPoolExecutor() as pool:
        assert pool.submit(harvest, project).result().code == 0


def press(page, key):
    page.wait_for_selector('body[aria-busy="false"]')
    page.keyboard.press(key)
    page.wait_for_selector('body[aria-busy="false"]')
