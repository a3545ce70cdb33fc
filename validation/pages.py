"""Open report pages in Chromium, wide and narrow, and fail on what a reader would trip over.

    python validation/pages.py [FOLDER...] [--screenshots DIR]

Every page under the folders (by default, the gallery) is opened with its tables unfolded. It needs
`pip install playwright`, and `chromium` on the path or else `playwright install chromium`.
"""

import argparse
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDTHS = (1280, 390)
INSPECTION = """() => {
    const all = selector => [...document.querySelectorAll(selector)];
    all("details").forEach(details => details.open = true);
    const overflow = document.documentElement.scrollWidth - document.documentElement.clientWidth;
    return [
        ...(overflow > 0 ? [`the page overflows sideways by ${overflow} px`] : []),
        ...all("img").filter(image => !image.naturalWidth).map(image => `broken image: ${image.alt}`),
        ...all("a[href^='#']").filter(link => !all(link.hash).length).map(link => `dead link: ${link.hash}`),
    ];
}"""
FILE_LINKS = """() => [...document.querySelectorAll("a:not([href^='#'])")].map(a => a.getAttribute("href"))"""


def faults(browser, path, width, screenshot=None):
    found, page = [], browser.new_page(viewport={"width": width, "height": 900}, offline=True)
    page.on("console", lambda message: found.append(f"console {message.type}: {message.text}"))
    page.on("pageerror", lambda error: found.append(f"error: {error}"))
    page.on("request", lambda asked: asked.url == path.as_uri() or found.append(f"request: {asked.url[:80]}"))
    page.goto(path.as_uri())
    if screenshot:
        page.screenshot(path=screenshot, full_page=True)
    found += page.evaluate(INSPECTION)
    found += [f"dead link: {link}" for link in page.evaluate(FILE_LINKS) if not (path.parent / link).exists()]
    page.close()
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[Path(__file__).parents[1] / "reports"])
    parser.add_argument("--screenshots", type=Path, metavar="DIR")
    options = parser.parse_args()
    pages = {
        "-".join(path.relative_to(folder.parent).parts[:-1]): path
        for folder in map(Path.resolve, options.folders)
        for path in sorted(folder.rglob("report.html"))
    }
    failed = not pages
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, path in pages.items():
            for width in WIDTHS:
                screenshot = options.screenshots and options.screenshots / f"{name}-{width}.png"
                found = faults(browser, path, width, screenshot)
                print(f"{name} at {width} px: {'; '.join(found) or 'fine'}")
                failed |= bool(found)
    sys.exit(failed)
