"""What the page costs to write and to open, on made-up runs: `python -m benchmarks.reports`."""

import statistics
import tempfile
import time
from pathlib import Path

from noworse.harness.reports.page import render_page
from testkit import runs
from testkit.browser import find_chromium, launched

SIZES = (100, 1_000, 10_000)
TRIES = 5
RECEIPT = "Café Luna, table 4\n2 x espresso 5,00\n1 x torta della nonna 7,50\n" * 6

# Two frames, so that the time runs to the first paint after the scripts.
PAINTED = """async () => {
    for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
    return performance.now();
}"""


def write(run, file):
    start = time.process_time()
    file.write_text(render_page(run), encoding="utf-8")
    return 1000 * (time.process_time() - start)


def visit(browser, file):
    with browser.new_page() as tab:
        session = tab.context.new_cdp_session(tab)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        tab.goto(file.as_uri())
        painted, opened = tab.evaluate(PAINTED), busy(session)
        tab.get_by_label("Search cases").fill("no-99.")
        return painted, opened, busy(session) - opened


def busy(session):
    """The CPU time of the tab's main thread, which other load on the machine barely changes."""
    metrics = session.send("Performance.getMetrics")["metrics"]
    return 1000 * next(each["value"] for each in metrics if each["name"] == "TaskDuration")


def main():
    print("changed cases | MB | write, CPU ms | open, ms | open, CPU ms | first search, CPU ms")
    with tempfile.TemporaryDirectory() as folder, launched(find_chromium()) as browser:
        file = Path(folder, "report.html")
        for size in SIZES:
            changes = tuple(runs.change(f"c{n}", text=f"no-{n}.\n{RECEIPT}") for n in range(size))
            run = runs.alone(runs.candidate(drop=0.3, changes=changes), runs.candidate("other"))
            tries = [(write(run, file), *visit(browser, file)) for _ in range(TRIES)]
            medians = (f"{statistics.median(each):,.0f}" for each in zip(*tries, strict=True))
            print(f"{size:,}", f"{file.stat().st_size / 1e6:.1f}", *medians, sep=" | ")


if __name__ == "__main__":
    main()
