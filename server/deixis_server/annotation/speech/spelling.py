"""Spells a written token as it is spoken, such as "25" as "twenty five", for the aligner."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress

# A tag can hold several words, as in [door slams].
_TAG = re.compile(r"\[[^\[\]]{0,60}\]|<[^<>]{0,60}>|\{[^{}]{0,60}\}|\(\([^()]{0,60}\)\)")
_NUMBER = re.compile(
    r"(?P<currency>[$£€])?(?P<whole>\d{1,3}(?:_\d{3})+(?!\d)|\d+)(?:[.,](?P<fraction>\d+))?"
    r"(?P<ordinal>(?:st|nd|rd|th)\b)?"
)
_CURRENCIES = {"$": "dollar", "£": "pound", "€": "euro"}
_ENGLISH_SIGNS = {"%": "percent", "&": "and", "+": "plus", "=": "equals", "@": "at", "°": "degrees"}
# Letters that Unicode does not decompose.
_PLAIN = {"ø": "o", "æ": "ae", "œ": "oe", "ß": "ss", "ł": "l", "đ": "d", "ð": "th", "þ": "th"}
_SCRIPTS = {
    "ж": "ba be bg kk mk mn ru tg tt uk",
    "λ": "el",
    "ب": "ar fa ps sd ur",
    "ש": "he yi",
    "क": "hi mr ne sa",
    "一": "ja yue zh",
    "이": "ko",
    "ก": "th",
}


def can_spell(language: str, alphabet: Collection[str]) -> bool:
    """Return False if the alphabet is of another script than the language."""
    letters = [letter for letter, codes in _SCRIPTS.items() if language in codes.split()]
    return all(letter in alphabet for letter in letters)


def without_tags(text: str) -> str:
    """Replace tags with dots, so that the number and positions of the tokens stay the same."""
    return _TAG.sub(lambda tag: re.sub(r"\S", ".", tag[0]), text)


def spell(tokens: Sequence[str], language: str, alphabet: Collection[str]) -> list[str]:
    """Spell each token in lower case, with spaces between its words. A tag becomes empty."""
    return [
        " ".join("".join(_letter(c, alphabet) for c in _say(token, language)).split())
        for token in without_tags(" ".join(tokens)).split()
    ]


def _say(token: str, language: str) -> str:
    token = unicodedata.normalize("NFKC", token).lower().replace("\u2019", "'")
    token = re.sub(r"(?<!\w)'|'(?!\w)", "", token)
    grouping = "," if language == "en" else r"\."
    token = re.sub(rf"(?<=\d){grouping}(?=\d{{3}}(?!\d))", "_", token)
    if language == "en":
        token = re.sub(r"(?<=\d):00\b", "", token)
        token = "".join(f" {_ENGLISH_SIGNS[c]} " if c in _ENGLISH_SIGNS else c for c in token)
    return _NUMBER.sub(lambda number: f" {_say_number(number, language)} ", token).lower()


def _say_number(number: re.Match[str], language: str) -> str:
    whole, fraction = number["whole"], number["fraction"] or ""
    if number["ordinal"]:
        return _in_words(whole, language, "ordinal")
    if number["currency"] and language == "en":
        unit = _CURRENCIES[number["currency"]] + "s" * (whole != "1")
        cents = _in_words(fraction, language) if fraction.strip("0") else ""
        return f"{_in_words(whole, language)} {unit} {cents}"
    if fraction:
        digits = " ".join(_in_words(digit, language) for digit in fraction)
        point = _in_words("1.1", language).split()[1:-1]
        return " ".join([_in_words(whole, language), *point, digits])
    if whole.startswith("0") or len(whole) > 15:
        return " ".join(_in_words(digit, language) for digit in whole)
    is_year = len(whole) == 4 and 1100 <= int(whole) < 2100
    return (is_year and _in_words(whole, language, "year")) or _in_words(whole, language)


def _in_words(digits: str, language: str, form: str = "cardinal") -> str:
    from num2words import num2words

    # num2words lacks many languages and some forms, and raises various errors for them.
    with suppress(Exception):
        return str(
            num2words(float(digits) if "." in digits else int(digits), False, language, form)
        )
    return ""


def _letter(character: str, alphabet: Collection[str]) -> str:
    if unicodedata.category(character)[0] not in "LM" and character != "'":
        return " "
    if character in alphabet:
        return character
    plain = _PLAIN.get(character) or unicodedata.normalize("NFKD", character)
    return "".join(part for part in plain if part in alphabet)
