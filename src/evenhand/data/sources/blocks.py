"""A text file, gzipped or not, as blocks of UTF-8 that end where a record ends."""

import codecs
import gzip
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from evenhand.core.errors import EvenhandError, quoted
from evenhand.core.limits import MOST_UNPACKED_BYTES

BLOCK_BYTES = 2**25
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1251", "gb18030", "cp932", "cp949")
_SAMPLE_BYTES = 2**16
_MOST_LINES_IN_A_VALUE = 100


def text_blocks(path: Path, encoding: str | None, held_whole: bool) -> Iterator[tuple[bytes, bool]]:
    """Each block, with every line ending in a line feed, and whether it is the last."""
    source = quoted(path.name)
    chunks = filter(None, _as_utf8(_chunks(path, held_whole), encoding, source))
    content = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
    for following in chunks:
        if end := _end_of_records(content):
            yield _with_line_feeds(content[:end]), False
        elif len(content) > BLOCK_BYTES:
            raise EvenhandError(f"{source} is not a table of text: it has a line of over {BLOCK_BYTES >> 20} MB.")
        content = content[end:] + following
    yield _with_line_feeds(content), True


def _chunks(path: Path, held_whole: bool) -> Iterator[bytes]:
    is_packed = path.suffix.casefold() == ".gz"
    with gzip.open(path) if is_packed else path.open("rb") as stream:
        while chunk := stream.read(BLOCK_BYTES) + stream.readline(_SAMPLE_BYTES):
            if is_packed and held_whole and stream.tell() > MOST_UNPACKED_BYTES:
                raise EvenhandError(
                    f"{quoted(path.name)} unpacks to over {MOST_UNPACKED_BYTES >> 30} GB. Unpack it first."
                )
            yield chunk


def _as_utf8(chunks: Iterator[bytes], encoding: str | None, source: str) -> Iterator[bytes]:
    decoder = None
    try:
        for chunk in chunks:
            if decoder is None and (encoding or not chunk.isascii() or b"\0" in chunk[:4]):
                encoding = encoding or _detected_encoding(chunk)
                decoder = _decoder(encoding)
            yield decoder.decode(chunk).encode() if decoder else chunk
        yield decoder.decode(b"", final=True).encode() if decoder else b""
    except UnicodeError:
        raise EvenhandError(f"{source} is not {encoding} text. Name its encoding, as in --encoding cp1252") from None


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "text".encode(encoding)
        return codecs.getincrementaldecoder(encoding)()
    except (LookupError, ValueError):
        raise EvenhandError(f"--encoding {quoted(encoding)} is not known. Try utf-8 or cp1252.") from None


def _detected_encoding(content: bytes) -> str:
    import chardet

    # Lines of plain ASCII say nothing about the encoding.
    telling = (line for line in io.BytesIO(content) if not line.isascii())
    sample = content if b"\0" in content[:4] else b"".join(islice(telling, 500))
    return chardet.detect(sample[:_SAMPLE_BYTES], include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def _end_of_records(content: bytes) -> int:
    """The end of the last line that does not stop inside double quotes."""
    newline = b"\n" if b"\n" in content else b"\r"
    last = end = content.rfind(newline, 0, -1 if newline == b"\r" else None) + 1
    quotes = content.count(b'"', 0, end) if b'"' in content else 0
    for _ in range(_MOST_LINES_IN_A_VALUE):
        if quotes % 2 == 0:
            return end or last
        earlier = content.rfind(newline, 0, content.rfind(b'"', 0, end)) + 1
        quotes, end = quotes - content.count(b'"', earlier, end), earlier
    return last  # The odd quote is a stray one, as in 5'11".


def _with_line_feeds(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content
