import pytest
from hypothesis import given
from hypothesis import strategies as st

from cropscout.curation.common.errors import UserError
from cropscout.curation.labels.decisions import Decision, Decisions, editing, read_decisions
from tests.helpers import rows

CLEAN = "file_name,decision,label,note\nf/a.jpg,keep,,0001\nNA,drop,normal,\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "decisions.csv"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("keep", "Keep").replace("drop", "DROP ").replace("file_name", "File Name"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN + "NA,drop,normal\n",
    ],
)
def test_a_spreadsheets_file_reads_like_a_clean_one(path, text):
    path.write_bytes(text.encode())
    decisions = read_decisions(path)
    assert len(list(decisions)) == 2
    assert (decisions["f/a.jpg"].decision, decisions["f/a.jpg"].note) == ("keep", "0001")
    assert (decisions["NA"].decision, decisions["NA"].label) == ("drop", "normal")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"b.jpg,maybe,,", 'line 4: decision is "maybe"'),
        (b"b.jpg,,weed,", 'line 4: label is "weed"'),
        (b",drop,,", "line 4: file_name is empty"),
        (b"NA,keep,,", "lines 3 and 4 differ"),
        (b"b.jpg,drop,,wet, dark", 'line 4: "dark" is under no column'),
        (b'b.jpg,drop,,"open\nc.jpg,drop,,', "quotation marks"),
        (b"caf\xe9.jpg,drop,,", "line 4: not UTF-8"),
    ],
)
def test_a_bad_row_is_named_and_the_file_is_left_alone(path, row, message):
    path.write_bytes(content := CLEAN.encode() + row)
    with pytest.raises(UserError, match=message), editing(path) as decisions:
        decisions.set("c.jpg", decision="keep")
    assert path.read_bytes() == content


def test_an_edit_keeps_other_rows_and_peoples_own_columns(path):
    path.write_text("file_name;decision;Seen by\na.jpg;drop;field crew\nb.jpg;;\n")
    with editing(path) as decisions:
        decisions.set("c.jpg", decision="keep")
    found = [(row["file_name"], row["decision"], row["Seen by"]) for row in rows(path)]
    assert found == [("a.jpg", "drop", "field crew"), ("b.jpg", "", ""), ("c.jpg", "keep", "")]


@given(st.text("=+-@',;\"\n a1é<", min_size=1).map(str.rstrip).filter(bool))
def test_text_stays_text(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("text") / "decisions.csv"
    with editing(path) as decisions:
        decisions.set(text, note=text)
    assert rows(path)[0]["note"][0] not in "=+-@"
    assert list(read_decisions(path)) == [Decision(text, note=text)]


def test_classes_under_another_heading_are_not_passed_over(path):
    path.write_text(CLEAN.replace("label", "class"))
    with pytest.raises(UserError, match='classes under "class"'):
        read_decisions(path)


def test_a_click_confirms_nothing_that_the_app_did_not_show():
    decisions = Decisions([Decision("a", "drop", "normal", "a note", "its label has changed")])
    decisions.decide("a", decision="keep")
    assert decisions["a"].words == "keep  a note" and not decisions["a"].recheck
