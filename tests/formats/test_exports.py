import csv
import io
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from recorder.formats import exporting
from tests.formats.desk import BAD, LOGS, call, record, write

NASTY = "<script>alert(1)</script> ``` ![x](http://example.invalid/x) \x1b[2J\n# \"'><img src=x> ]]> é"


@pytest.fixture
def nasty_run(cli):
    record(cli, [call("set_status", id="T-1", status=NASTY), {"say": NASTY}], id="=1+1", prompt=NASTY)
    trial = cli.json("trials")[0]["id"]
    cli("label", trial, "--as", "escalate", "--note", "=cmd|x;@SUM(1)\n" + NASTY, "--reviewer", "<b>")


def printed(cli, name):
    return cli("export", "--format", name, "-o", "-").out


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


def test_no_cell_of_a_csv_is_a_formula(cli, nasty_run):
    cli("export", "-o", "run.csv")
    text = Path("run.csv").read_text("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(text))
    assert (row["task"], row["verdict"], row["silent"]) == ("'=1+1", "fail", "true")
    assert "/tickets/T-1/status" in row["findings"] and "\x1b" not in text
    for separator in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]


def test_junit_counts_match_its_cases(cli, nasty_run):
    assert "/tickets/T-1/status" in ElementTree.fromstring(printed(cli, "junit")).find(".//failure").get(
        "message"
    )
    cli("import", LOGS / "inspect.eval")
    suite = ElementTree.fromstring(printed(cli, "junit"))[0]
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["8", "4", "2", "0"]
    assert [len(suite.findall(f".//{tag}")) for tag in ("testcase", "failure", "error")] == [8, 4, 2]


def test_html_keeps_text_as_text_and_loads_nothing(cli, nasty_run):
    page = Page(printed(cli, "html"))
    assert "svg" in page.tags and not page.tags & {"img", "link", "iframe"}
    assert printed(cli, "html").count("<script") == 1  # the search, which the page's policy names by its hash
    links = {value for name, value in page.attributes if name in ("href", "src")}
    assert set() < links <= {f"#{value}" for name, value in page.attributes if name == "id"}
    for text in ("<script>alert(1)</script>", "/tickets/T-1/status", '"on_hold"', "step 1, set_status"):
        assert text in page.text
    assert "url(" not in page.text and "\x1b" not in page.text


def test_escalations_keep_text_as_text(cli, nasty_run):
    html = MarkdownIt().enable("table").render(printed(cli, "escalations"))
    page = Page(html)
    assert page.tags <= {
        "h1",
        "h2",
        "h3",
        "p",
        "ul",
        "li",
        "code",
        "strong",
        "h4",
        "pre",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert html.count("<h1>") == 1 and page.text.count("<script>alert(1)</script>") >= 5


def test_a_failed_export_leaves_the_old_file(cli, monkeypatch):
    def full_disk(store, run):
        yield "half"
        raise OSError(28, "No space left on device")

    record(cli, BAD)
    monkeypatch.setitem(exporting.WRITERS, "csv", full_disk)
    assert "No space left" in cli("export", "-o", write("run.csv", "old"), code=2).err
    assert Path("run.csv").read_text() == "old" and not list(Path().glob(".*"))


def test_an_export_never_overwrites_the_store(cli):
    record(cli, BAD)
    assert "the store itself" in cli("export", "--format", "csv", "-o", "trialscope.db", code=2).err
    assert "Give --format" in cli("export", "-o", "out.txt", code=2).err
    assert cli.json("report")["trials"] == 1
