"""Lists of unseen classes, as people save them."""

import pytest

from typica.errors import TypicaError
from typica.storage.class_lists import described, read_class_list

TWO = {"zebra": "a horse, but striped", "red panda": ""}


def read(tmp_path, content, known=()):
    (file := tmp_path / "unseen").write_bytes(content)
    return described(read_class_list(str(file), known), known)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "zebra: a horse, but striped\nred panda",
        "zebra\ta horse, but striped\r\n\r\nred\xa0panda \t\r\n",
        "zebra, a horse, but striped\rred panda\r",
        '"zebra","a horse, but striped"\nred panda,\n,\n',
        "# New this year\n- zebra - a horse, but striped\n- red panda\n",
        "1. zebra;a horse, but striped\n2. red panda;\n",
        'Name,Description\nzebra,"a horse, but striped"\nred panda,\n',
        "id;description;class\n1;a horse, but striped;zebra\n2;;red panda\n",
        "zebra: a horse, but striped\nred panda\nzebra\n",
    ],
)
def test_every_usual_form_gives_the_same_classes(tmp_path, text, encoding):
    assert read(tmp_path, text.encode(encoding)) == TWO


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("okapi, red panda", {"okapi": "", "red panda": ""}),
        ("okapi, a forest giraffe", {"okapi": "a forest giraffe"}),
        ("class\nokapi\n", {"okapi": ""}),
        ("n02391049 zebra\nn01443537", {"n02391049": "zebra", "n01443537": ""}),
        ("tench, Tinca\n#1: a fish", {"tench, Tinca": ""}),
        ("tench, Tinca: a fish\nt-shirt", {"tench, Tinca": "a fish", "t-shirt": ""}),
        ("斑马：a zebra\n", {"斑马": "a zebra"}),  # noqa: RUF001
    ],
)
def test_names_are_told_from_descriptions(tmp_path, text, classes):
    assert read(tmp_path, text.encode(), {"tench, Tinca"}) == classes


def test_on_the_command_line_only_a_colon_starts_a_description():
    entries = ["zebra: striped", "a, b", "12:30", "note: one"]
    expected = {"zebra": "striped", "a, b": "", "12:30": "", "note: one": ""}
    assert described(entries, {"note: one"}) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n# nothing\n", "lists no classes"),
        (b"caf\xe9", "not UTF-8"),
        (b"PK\3\4", "workbook"),
        (b"x" * 2000, "one class a line"),
    ],
)
def test_what_is_no_list_is_refused(tmp_path, content, message):
    with pytest.raises(TypicaError, match=message):
        read(tmp_path, content)
