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
_SHORT_LETTERS, _STEM_LETTERS = 80, 5
_GAP, _SYMBOL, _IDEOGRAPH, _UNSPACED, _LETTER, _INVISIBLE = range(6)
"""These are the kinds of character. The numbers 1 to 3 are also the size of their longest terms."""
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
    key_parts = key & 0xFFFFFF, key >> 24 & 0xFFFFFF, key >> 48
    _write(points, _kinds(), np.zeros(4 * MAX_SLOTS, np.int16), key_parts, run)
    return key


def text_key(encoded: bytes) -> int:
    """Return the key of a text, given in UTF-8."""
    return int.from_bytes(blake2b(encoded, digest_size=8).digest())


@cache
def _kinds() -> Array:
    """Return the kind of each character of Unicode's basic plane."""
    usual = {"L": _LETTER, "M": _LETTER, "N": _LETTER, "S": _SYMBOL}
    categories = map(unicodedata.category, map(chr, range(0x10000)))
    kinds = np.array([_INVISIBLE if c == "Cf" else usual.get(c[0], _GAP) for c in categories], "u1")
    kinds[0xFE00:0xFE10] = _INVISIBLE  # These choose how an emoji is drawn.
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
    """Write a text's key and its terms into `run`. `text` has its code points, and is overwritten.

    `seen` is an empty hash table, from a term to its slot.
    """
    length, letters, used = 0, 0, KEY_SLOTS
    for point in text:  # Close the text up over its invisible characters.
        kind = _kind(kinds, point)
        if kind != _INVISIBLE:
            text[length] = point
            length += 1
            letters += kind != _GAP
    for slot in range(len(run)):
        run[slot] = key[slot] if slot < KEY_SLOTS else 0
    # Each level takes shorter terms than the one before, from each stretch of one kind.
    for level in range(3 if letters <= _SHORT_LETTERS else 2):
        stop = 0
        while stop < length:
            start, kind = stop, _kind(kinds, text[stop])
            while stop < length and _kind(kinds, text[stop]) == kind:
                stop += 1
            size, end = kind - level, stop
            if kind == _LETTER:
                size = (stop - start, _STEM_LETTERS, 3)[level]
                end = min(start + _STEM_LETTERS, stop) if level == 1 else stop
            if size > 0:
                for offset in range(start, end - size + 1):
                    used = _count(text[offset : offset + size], level, seen, used, run)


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
