"""Runs each page's `python` and `console` blocks in order. A `text` block right after one is its output.

A `toml` or `lisp` block that starts with a file's name is saved first.
Output that depends on a library's release is marked `text varies`, and is not compared.
Run this file, with the names of pages or without, to write their outputs and pictures again.
"""

import contextlib
import io
import operator
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import boxwood as bw

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("encodings/*.md")])
FILE = re.compile(r"```(?:toml\n#|lisp\n;) (\S+)\n(.*?)```", re.S)
BLOCK = re.compile(r"```(python|console)\n(.*?)```\n(?:\n```text(?: varies)?\n(.*?)```\n)?", re.S)
PICTURE = re.compile(r"!\[.*?\]\((.*?)\)")
NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?(?:e-?\d+)?")


def run_page(text, command, statuses=(0, 1)):
    """Each block's match, and what it printed. Each command must exit with one of the `statuses`."""
    from matplotlib import pyplot

    names = {"__name__": "example"}
    for name, content in FILE.findall(text):
        Path(name).write_text(content, "utf-8")
    for block in BLOCK.finditer(text):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            if block[1] == "python":
                exec(block[2], names)
        output = printed.getvalue()
        for line in block[2].replace("\\\n", "").splitlines() if block[1] == "console" else ():
            finished = command(*shlex.split(line.removeprefix("$ boxwood ")))
            assert finished.returncode in statuses, finished.stdout + finished.stderr
            output += finished.stdout
        pyplot.close("all")
        yield block, "".join(f"{line.rstrip()}\n" for line in output.splitlines())


def words_and_numbers(output):
    output = re.sub(r" in [\d.]+ s", "", output)
    return NUMBER.sub("#", output).split(), [
        float(number.replace(",", "")) for number in NUMBER.findall(output)
    ]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.stem
)
def test_the_examples_print_what_the_page_says(page, boxwood):
    statuses = (0,) if page.stem == "tutorial" else (0, 1)  # the tutorial ends in an audit that passes
    for block, output in run_page(page.read_text("utf-8"), boxwood, statuses):
        if block[3] is not None and "```text varies" not in block[0]:
            (words, numbers), (stated_words, stated) = map(words_and_numbers, (output, block[3]))
            assert words == stated_words
            # Another release of a library may fit a slightly different model.
            assert numbers == pytest.approx(stated, rel=0.1, abs=0.02)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings
            ]


def test_the_hand_written_pages_stay_short():
    """Edge cases belong in docstrings, from which the reference is generated."""
    words = {
        page.name: len(re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S).split())
        for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
        if page.parent.name != "examples"
    }
    assert sum(words.values()) < 14_000, words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_names_that_a_page_cites_exist(page):
    for name in re.findall(r"`bw\.([\w.]+)", page.read_text("utf-8")):
        assert operator.attrgetter(name)(bw)


def rewrite(page):
    def command(*words):
        return subprocess.run([sys.executable, "-m", "boxwood", *words], capture_output=True, text=True)

    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for block, output in reversed(list(run_page(text, command))):
            if block[3] is not None:
                text = text[: block.start(3)] + output + text[block.end(3) :]
        for picture in PICTURE.findall(text):
            if Path(Path(picture).name).exists():
                shutil.copy(Path(picture).name, page.parent / picture)
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    for page in PAGES:
        if page.stem in sys.argv[1:] or len(sys.argv) == 1:
            rewrite(page)
