import gzip

import pandas as pd
import pytest

from typica.errors import TypicaError
from typica.storage.files import read_input
from typica.storage.tables import parse_table

CLEAN = 'class,group\n007,NA\n"a, b",café\n'
EXPECTED = [["007", "NA", ""], ["a, b", "café", ""]]
SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "semicolons": "sep=;\nclass;group\n007;NA\na, b;café".encode(),
    "Unicode text": "class\tgroup\r\n007\tNA\r\na, b\tcafé\r\n".encode("utf-16"),
    "header case and spaces": ' Class , GROUP\n 007 , NA\u00a0\n "a,\u00a0b", café\n'.encode(),
    "title and empty rows": 'A, b\n,,\nclass,group,\n007,NA\n\n,,\n"a, b",café,\n'.encode(),
    "Markdown block": f"```csv\n{CLEAN}```\n".encode(),
    "other columns": 'n,group,class\n1,NA,007\nn,group,class\n2,café,"a, b"\n'.encode(),
}


def read(path, data=None):
    if data is not None:
        path.write_bytes(data)
    return parse_table(read_input(str(path)), str(path), ["class", "group"], ["like"])


@pytest.mark.parametrize("form", SAVED)
def test_tables_as_spreadsheets_save_them(tmp_path, form):
    assert read(tmp_path / "t.csv", SAVED[form]).to_numpy().tolist() == EXPECTED


def test_gzip_and_parquet(tmp_path):
    assert (
        read(tmp_path / "t.csv.gz", gzip.compress(SAVED["clean"])).to_numpy().tolist() == EXPECTED
    )
    frame = pd.DataFrame({"Class": [7, None], "group": pd.Categorical(["NA", "b"])})
    frame.to_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet").to_numpy().tolist() == [["7", "NA", ""], ["", "b", ""]]


def test_rows_are_indexed_by_their_line(tmp_path):
    assert list(read(tmp_path / "t.csv", SAVED["title and empty rows"]).index) == [4, 7]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "does not exist"),
        (b"", "no header"),
        (b"cat,pets\n", "no header with the columns 'class' and 'group'.*cat,pets"),
        (b"class,group\na, b,c\n", "Line 2 .* more cells"),
        (b'class,group\na,"b\nc,d\n', "Line 2 .* quote"),
        (b"class,group,Group\na,b,c\n", "two columns named 'group'"),
        (CLEAN.encode("cp1252"), "Line 3 .* not UTF-8"),
        (b"PK\3\4", "workbook"),
        (b"PAR1 cut short", "Parquet"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(tmp_path, data, message):
    with pytest.raises(TypicaError, match=message):
        read(tmp_path / "t.csv", data)
