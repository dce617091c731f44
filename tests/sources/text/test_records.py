import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lmsstream.sources.text import records

PIECES = [b'"a"', b'"', b'""', b",", b"\n", b"\n", b"1", b',"b\nc",', b'\n"d",']


def record_ends(data):
    """Follow the parser's states, a byte at a time."""
    state, ends = "start", [0]
    for place, byte in enumerate(data, 1):
        if state == "quoted":
            state = "closed" if byte == ord('"') else "quoted"
        elif byte == ord('"') and state != "plain":
            state = "quoted"
        else:
            state = "start" if byte in b",\n" else "plain"
            ends += [place] * (byte == ord("\n"))
    return ends


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=40), st.integers(1, 30))
def test_the_last_record_is_found_from_the_tail_as_from_the_start(pieces, tail):
    data = b"".join(pieces)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "_TAIL_BYTES", tail)
        assert records.last_record_end(data, ",") == record_ends(data)[-1]
