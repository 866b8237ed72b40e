"""The licences under which a release can be published."""

import re
from typing import NamedTuple

DEFAULT = "CC-BY-NC-4.0"

_CC = "https://creativecommons.org"
_ADDRESSES = {
    f"CC-{kind.upper()}-4.0": f"{_CC}/licenses/{kind}/4.0/legalcode"
    for kind in ("by", "by-sa", "by-nd", "by-nc", "by-nc-sa", "by-nc-nd")
} | {"CC0-1.0": f"{_CC}/publicdomain/zero/1.0/legalcode"}


class Terms(NamedTuple):
    """`tag` is the licence's name in a Hugging Face dataset card."""

    name: str
    tag: str
    text: str


def terms(name: str, text: str = "") -> Terms:
    """Raises ValueError for a name that is neither known nor given a text."""
    text = "\n".join(text.splitlines()).rstrip()
    spdx = re.sub(r"[\s_]+", "-", name).upper()
    if spdx in _ADDRESSES:
        notice = f"This dataset is released under {spdx}. Its terms are at\n{_ADDRESSES[spdx]}"
        return Terms(spdx, spdx.lower(), f"{text or notice}\n")
    if not text:
        raise ValueError(
            f"the licence {name!r} needs its text (--licence-file, or licence_text), unless it "
            f"is one of {', '.join(_ADDRESSES)}"
        )
    return Terms(name, "other", f"{text}\n")
