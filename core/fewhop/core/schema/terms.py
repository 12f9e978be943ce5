"""From a text to the run of float32 values that a row stores for it. Snapshots depend on this.

A run begins with the text's key, under which `Texts` has the text itself. Each later slot holds
4·term + (how often it occurs, up to 4) − 1, or 0 once the terms are over. A term is a 22-bit hash
of a word or of a part of one. Where the slots are too few, the terms listed first are kept:

    spaced scripts            words, and then the first five letters of each
    Chinese, Japanese, Korean pairs of characters, and then single ones
    Thai, Khmer and the like  runs of three characters, and then of two
    symbols and emoji         each by itself

A short text, such as a name or an address, also has each run of three letters in its words.
"""

import re
import unicodedata
from functools import cache
from hashlib import blake2b

import numpy as np

from fewhop.core.jit import Array, frozen, inlined, kernel
from fewhop.core.schema.columns import KEY_SLOTS

MAX_CHARACTERS, READ_CHARACTERS = 100_000, 10_000
MAX_SLOTS = 256
TERM_BITS = 22
_SHORT, _STEM = 80, 5
_GAP, _SYMBOL, _IDEOGRAPH, _UNSPACED, _LETTER, _INVISIBLE = range(6)  # 1 to 3 are sizes of terms
_SCRIPTS = {
    _IDEOGRAPH: [(0x3005, 0x3008), (0x3040, 0x3130), (0x3400, 0xA000), (0xAC00, 0xD7B0)],
    _UNSPACED: [(0x0E00, 0x0F00), (0x1000, 0x10A0), (0x1780, 0x1800)],
}
# Normalising takes the square of the length of a run of accents, so it is given pieces.
_PIECES = re.compile(r".{1,256}(?!\S)|.{256}", re.DOTALL)


def write_text(text: str, run: Array) -> int:
    """Fill `run`, which has at most MAX_SLOTS values, and return the key. Raises ValueError."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}")
    try:
        key = text_key(text.encode())
    except UnicodeEncodeError:
        raise ValueError("has half of a surrogate pair, which is no character") from None
    text = text[:READ_CHARACTERS]
    if not text.isascii():
        text = "".join([unicodedata.normalize("NFKC", piece) for piece in _PIECES.findall(text)])
    points = np.frombuffer(bytearray(text.casefold(), "utf-32-le"), np.uint32)
    slots = key & 0xFFFFFF, key >> 24 & 0xFFFFFF, key >> 48
    _write(points, _kinds(), np.zeros(4 * MAX_SLOTS, np.int16), slots, run)
    return key


def text_key(encoded: bytes) -> int:
    return int.from_bytes(blake2b(encoded, digest_size=8).digest())


@cache
def _kinds() -> Array:
    """Of each character of Unicode's basic plane."""
    usual = {"L": _LETTER, "M": _LETTER, "N": _LETTER, "S": _SYMBOL}
    categories = map(unicodedata.category, map(chr, range(0x10000)))
    kinds = np.array([_INVISIBLE if c == "Cf" else usual.get(c[0], _GAP) for c in categories], "u1")
    kinds[0xFE00:0xFE10] = _INVISIBLE  # which choose how an emoji is drawn
    for kind, ranges in _SCRIPTS.items():
        for start, stop in ranges:
            kinds[start:stop][kinds[start:stop] == _LETTER] = kind
    return frozen(kinds)


@inlined
def _kind(kinds: Array, point: int) -> int:
    if point < len(kinds):
        return int(kinds[point])
    if point >= 0x40000:
        return _INVISIBLE
    return _IDEOGRAPH if point >= 0x20000 else _SYMBOL if point >= 0x1F000 else _LETTER


@kernel
def _write(text: Array, kinds: Array, seen: Array, key: tuple[int, int, int], run: Array) -> None:
    length, letters, used = 0, 0, KEY_SLOTS
    for point in text:
        text[length], kind = point, _kind(kinds, point)
        length += kind != _INVISIBLE
        letters += kind != _INVISIBLE and kind != _GAP
    for at in range(len(run)):
        run[at] = key[at] if at < KEY_SLOTS else 0
    for level in range(3 if letters <= _SHORT else 2):
        stop = 0
        while stop < length:
            start, kind = stop, _kind(kinds, text[stop])
            while stop < length and _kind(kinds, text[stop]) == kind:
                stop += 1
            size, end = kind - level, stop
            if kind == _LETTER:
                size = (stop - start, _STEM, 3)[level]
                end = min(start + _STEM, stop) if level == 1 else stop
            for at in range(start, end - size + 1 if size > 0 else start):
                used = _count(text[at : at + size], level, seen, used, run)


@inlined
def _count(letters: Array, level: int, seen: Array, used: int, run: Array) -> int:
    """Count one term, and return how many slots are in use. `seen` finds a term's slot."""
    state = np.uint64(level) << np.uint64(32)
    for point in letters:
        state = (state + np.uint64(point)) * np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(29)
    term = max(int(np.int64(state >> np.uint64(64 - TERM_BITS))), 1)
    place = term & (len(seen) - 1)
    while seen[place] and np.int64(run[seen[place]]) >> 2 != term:
        place = (place + 1) & (len(seen) - 1)
    if seen[place]:
        run[seen[place]] += np.int64(run[seen[place]]) & 3 < 3
    elif used < len(run):
        seen[place], run[used] = used, 4 * term
        used += 1
    return used
