"""Formats that are not read. Each is named, with a way on."""

import re

from lmsstream.errors import DataError

_SAS = bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011")
_PANDAS = "pandas; coreset = lmsstream.compress(pandas.{})"
_STATA = "a Stata file", _PANDAS.format("read_stata({path}, chunksize=100_000)")
_SPSS = "pyreadstat; coreset = lmsstream.compress(pyreadstat.read_{}({{path}})[0])"
_WORKBOOK = "an Excel or OpenDocument workbook", _PANDAS.format("read_excel({path})")
_NUMBER = rb"[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?"
# Pairs such as 12:30 may be times, so a line of LIBSVM needs one that is not.
_LIBSVM_LINE = rb"%b(?: qid:\d+)?(?:[ \t]+\d+:%b)+" % (_NUMBER, _NUMBER)
_TIME = rb"[0-9]{1,2}:[0-5][0-9](?:\.[0-9]+)?"

# From the pattern of a file's first bytes to what it is, and Python that reads it.
_READ_BY_OTHERS = {
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00": _STATA,
    rb"\$FL[23]@\(#\)": ("an SPSS file", _SPSS.format("sav")),
    rb".{40}ASCII SPSS PORT FILE": ("a portable SPSS file", _SPSS.format("por")),
    re.escape(_SAS): (
        "a SAS file",
        _PANDAS.format("read_sas({path}, format='sas7bdat', chunksize=100_000)"),
    ),
    rb"HEADER RECORD\*{7}LIB": ("a SAS transport file", _SPSS.format("xport")),
    rb"\xd0\xcf\x11\xe0": _WORKBOOK,
    rb"FEA1[^\n]{0,4}\x00": ("Feather of version 1", _PANDAS.format("read_feather({path})")),
    rb"SQLite format 3\x00": (
        "an SQLite database",
        "sqlite3, "
        + _PANDAS.format(
            "read_sql('SELECT * FROM name', sqlite3.connect({path}), chunksize=100_000)"
        ),
    ),
    rb"(?:\xef\xbb\xbf)?\s*\[[^\[\n]*,[^\[\n]*\]\r?\n\[": (
        "lines of JSON arrays, where JSON Lines has objects",
        _PANDAS.format("read_json({path}, lines=True, chunksize=100_000)"),
    ),
    rb"(?:\xef\xbb\xbf)?\s*(?:\[\s*[{\[]|\{ *\r?\n)": (
        "a JSON document, where JSON Lines has an object on each line, as jq -c writes them",
        _PANDAS.format("read_json({path})"),
    ),
    rb"MATLAB 5\.0": (
        "a MATLAB file from before v7.3, which save(..., '-v7.3') would rewrite",
        "scipy.io; coreset = lmsstream.compress(scipy.io.loadmat({path})['name'])",
    ),
}
_REFUSED = {
    rb"\x80[\x04\x05]\x95": "a pickle, which is never opened",
    rb"RD[AX][23]\n|X\n\x00\x00\x00[\x02\x03]": "an R file. In R, save it by arrow::write_parquet",
}


def read_by_others(name: str, what: str, python: str) -> DataError:
    """`python` starts with the modules that it imports, and has `{path}` for the file's name."""
    path = "PATH" if name == "standard input" else repr(name)
    return DataError(
        f"{name} is {what}, and is not read. Save it as Parquet or CSV, or in Python:\n"
        f"    import lmsstream, {python.replace('{path}', path)}"
    )


def workbook(name: str) -> DataError:
    return read_by_others(name, *_WORKBOOK)


def refuse_foreign(name: str, head: bytes) -> None:
    """`head` is the start of the file, unpacked."""
    for pattern, (what, python) in _READ_BY_OTHERS.items():
        if re.match(pattern, head, re.DOTALL):
            raise read_by_others(name, what, python)
    for pattern, what in _REFUSED.items():
        if re.match(pattern, head):
            raise DataError(f"{name} is {what}.")
    if _is_libsvm(head):
        python = "sklearn.datasets as d; coreset = lmsstream.compress(d.load_svmlight_file({path}))"
        raise read_by_others(name, "LIBSVM text", python)


def _is_libsvm(head: bytes) -> bool:
    """The last word may have been cut short, and a row of zeros has no pair."""
    lines = (line.partition(b"#")[0].strip() for line in re.sub(rb"\S*\Z", b"", head).split(b"\n"))
    rows = [line for line in lines if line and not re.fullmatch(_NUMBER, line)]
    if not rows or not all(re.fullmatch(_LIBSVM_LINE, row) for row in rows):
        return False
    pairs = [row.split()[1:] for row in rows]
    is_timed = all(re.fullmatch(_TIME, pair) for own in pairs for pair in own)
    return not is_timed
