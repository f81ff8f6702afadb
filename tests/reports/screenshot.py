"""Retake the README's picture: `python -m tests.reports.screenshot PAGE.html`."""

from pathlib import Path

import click

from testkit.browser import find_chromium, launched

PICTURE = Path(__file__).parents[2] / "docs" / "images" / "report.png"
WIDTH = 1120


@click.command()
@click.argument("page", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(page):
    """Save the top of PAGE, down to its sliders."""
    if not (chromium := find_chromium()):
        raise click.ClickException("There is no Chromium on PATH.")
    with launched(chromium) as browser:
        tab = browser.new_page(viewport={"width": WIDTH, "height": 900}, device_scale_factor=1.5)
        tab.goto(page.resolve().as_uri())
        box = tab.locator("#m1-budget").bounding_box()
        top = {"x": 0, "y": 0, "width": WIDTH, "height": box["y"] + box["height"] + 16}
        tab.screenshot(path=PICTURE, full_page=True, clip=top)


if __name__ == "__main__":
    main()
