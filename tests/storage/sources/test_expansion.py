"""Small files that stand for gigabytes are read, or refused, in a process with little memory."""

import bz2
import gzip
import io
import lzma
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from collections_kit import labels_by_content, named, tar_of, zip_of

from typica.storage.sources.listing import list_collection

MB = 2**20
ROOM = 250 * MB
LARGE = 320  # MB, which does not fit into ROOM
METHODS = {"deflate": zipfile.ZIP_DEFLATED, "bzip2": zipfile.ZIP_BZIP2, "lzma": zipfile.ZIP_LZMA}
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}

# Reads one source or table for each line, with a cap a little above what the imports have taken.
READER = f"""
import collections, resource, sys
import psutil
import pyarrow as pa
import typica.offline
from typica.storage.files import read_input
from typica.storage.sources.listing import list_collection
from typica.storage.sources.reading import read_items
from typica.storage.tables import parse_table

pa.set_memory_pool(pa.system_memory_pool())  # The default pool reserves a gigabyte at once.
for path in map(str.strip, sys.stdin):
    cap = psutil.Process().memory_info().data + {ROOM}
    resource.setrlimit(resource.RLIMIT_DATA, (cap, resource.RLIM_INFINITY))
    try:
        if "table" in path.rpartition("/")[2]:
            answer = len(parse_table(read_input(path), path, ["path", "label"]))
        else:
            contents = read_items(list_collection(path).items)
            answer = dict(collections.Counter(getattr(c, "reason", "read") for c in contents))
    except Exception as error:
        answer = repr(error)
    print(answer, flush=True)
"""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the cap needs Linux"),
]


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """Save a file, and return what the process says of it, or of its folder."""
    command = [sys.executable, "-P", "-c", READER]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as reader:

        def read(name, data, folder=False):
            (path := tmp_path_factory.mktemp("packed") / name).write_bytes(data)
            print(path.parent if folder else path, file=reader.stdin, flush=True)
            return reader.stdout.readline().strip()

        yield read


def zip_by_hand(members):
    """Each member is its name, method, packed bytes, CRC and stated size."""
    body, contents = b"", b""
    for name, method, packed, crc, size in members:
        shared = struct.pack("<3H4x3I2H", 63, 0, method, crc, len(packed), size, len(name), 0)
        contents += b"PK\1\2\x3f\3" + shared + struct.pack("<10xI", len(body)) + name.encode()
        body += b"PK\3\4" + shared + name.encode() + packed
    end = struct.pack("<4x2H2I2x", len(members), len(members), len(contents), len(body))
    return body + contents + b"PK\5\6" + end


def packed_zeros(method, megabytes):
    """The method, packed bytes and CRC of a member full of zeros."""
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        with archive.open("x", "w") as member:
            for _ in range(megabytes):
                member.write(bytes(MB))
        info = archive.getinfo("x")
    return method, file.getvalue()[31 : 31 + info.compress_size], info.CRC


def streams(kind, *parts):
    """Compressed streams may follow each other. A number stands for that many MB of zeros."""
    compress = COMPRESSORS[kind]
    zeros = compress(bytes(MB))
    return b"".join(zeros * part if isinstance(part, int) else compress(part) for part in parts)


def header(name, size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, *METHODS.values()])
def test_each_zip_method_gives_the_right_bytes(tmp_path, method):
    names = [f"cat/{'ab' * 60}.jpg", "dog/2.jpg"]
    (tmp_path / "a.zip").write_bytes(zip_of(named(names), method))
    assert list(labels_by_content(list_collection(str(tmp_path / "a.zip")))) == names


@pytest.mark.parametrize("method", METHODS)
def test_neighbours_in_a_zip_are_expanded_one_at_a_time(capped, method):
    member = packed_zeros(METHODS[method], 10)
    members = [(f"cat/{n}.bmp", *member, 10 * MB) for n in range(LARGE // 10)]
    assert capped("a.zip", zip_by_hand(members)) == "{'read': 32}"


@pytest.mark.parametrize("method", METHODS)
def test_a_zip_member_that_understates_its_size(capped, method):
    data = zip_by_hand([("cat/1.bmp", *packed_zeros(METHODS[method], LARGE), 1000)])
    assert capped("a.zip", data) == "{'cannot be read: the member fails its CRC': 1}"


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("kind", COMPRESSORS)
def test_members_of_a_tar_are_expanded_one_at_a_time(capped, kind, nested):
    parts = [part for n in range(32) for part in (header(f"cat/{n}.bmp", 10 * MB), 10)]
    if nested:
        parts = [header("pets.tar", 32 * (512 + 10 * MB) + 1024), *parts, bytes(1024)]
    assert capped(f"a.tar.{kind}", streams(kind, *parts, bytes(1024))) == "{'read': 32}"


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("kind", [tarfile.XHDTYPE, tarfile.XGLTYPE, b"L", b"K"])
def test_a_huge_tar_header(capped, kind, nested):
    outer = header("pets.tar", LARGE * MB + 4096) * nested
    data = streams("gz", outer + header("x", LARGE * MB, kind), LARGE, tar_of(named(["a/1.jpg"])))
    assert "a header is over 1 MB long" in capped("a.tgz", data)


def test_many_long_tar_headers(capped):
    named_at_length = streams("gz", header("a" * (MB // 2) + ".jpg", 0)) * 2 * LARGE
    assert "a name is over 4,096" in capped("a.tgz", named_at_length)
    shared = [
        tarfile.TarInfo.create_pax_global_header({f"key{n}": "a" * (MB // 4)}) + header("a", 0)
        for n in range(8)
    ]
    assert "a header is over 1 MB long" in capped("a.tgz", streams("gz", *shared, bytes(1024)))
    chained = (header("x", 2, b"L") + b"a".ljust(512, b"\0")) * 900
    assert "a header is not valid" in capped("a.tar", chained)


def test_an_xz_file_that_asks_for_a_huge_dictionary(capped):
    data = bytearray(tar_of(named(["cat/1.jpg"]), "xz"))
    data[16] = 38  # 2 GB, in the header of the first block
    data[20:24] = struct.pack("<I", zlib.crc32(data[12:20]))
    assert "Memory usage limit" in capped("a.txz", data)


def npz_by_hand(**arrays):
    """Each array is the start of its member, and the number of MB of zeros that follow."""
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as npz:
        for name, (start, megabytes) in arrays.items():
            with npz.open(f"{name}.npy", "w") as member:
                for block in [start, *[bytes(MB)] * megabytes]:
                    member.write(block)
    return file.getvalue()


def npy_header(dtype, *shape):
    described = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), described)
    return file.getvalue()


def test_a_compressed_npz_and_its_labels_are_read_in_blocks(capped):
    images, labels = npy_header("|u1", LARGE, 1024, 1024), npy_header(f"<U{MB // 4}", LARGE)
    data = npz_by_hand(images=(images, LARGE), labels=(labels, LARGE))
    assert capped("a.npz", data) == f"{{'read': {LARGE}}}"


def test_a_compressed_npz_that_is_all_rows_all_header_or_all_names(capped):
    rows = npz_by_hand(features=(npy_header("|u1", 32 * MB, 1), 32))
    assert "expands to far more" in capped("a.npz", rows)
    long_header = npz_by_hand(features=(b"\x93NUMPY\2\0" + struct.pack("<I", LARGE * MB), LARGE))
    assert "not a .npz file" in capped("a.npz", long_header)
    names = npy_header(f"|S{MB}", 80) + b"a" * 80 * MB
    wordy = npz_by_hand(features=(npy_header("|u1", 80, 1), 1), names=(names, 0))
    assert "'names' in" in capped("a.npz", wordy)
    other_method = zip_of({"features.npy": npy_header("|u1", 1, 1) + b"x"}, zipfile.ZIP_BZIP2)
    assert "not compressed as NumPy would" in capped("a.npz", other_method)


def test_gzipped_idx_files_and_tables(capped):
    data = streams("gz", b"path,label\n", LARGE)
    assert "expands to over 64 MB" in capped("train-images-idx3-ubyte.gz", data, folder=True)
    assert "expands to over 64 MB" in capped("table.csv.gz", data)


def test_a_parquet_table_that_repeats_a_long_text(capped):
    column = pa.DictionaryArray.from_arrays(np.zeros(LARGE, np.int32), ["a" * MB])
    table = pa.table({"path": column, "label": column})
    pq.write_table(
        table, file := io.BytesIO(), store_schema=False, dictionary_pagesize_limit=8 * MB
    )
    assert "expands to over 64 MB" in capped("table.parquet", file.getvalue())
