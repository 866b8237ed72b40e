"""Reads ELAN's EAF.

We resolve ids ourselves: pympi cannot follow references to aligned children.
"""

from collections import defaultdict
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from deixis.errors import BadInputError
from deixis_server.formats.transcripts.models import Options, ParsedTranscript, TextInterval
from deixis_server.formats.transcripts.speech_tiers import FileTier
from deixis_server.formats.transcripts.utterances import from_tiers

_SAVE_AGAIN = "Open it in ELAN and save it again."


def read(content: bytes, options: Options) -> ParsedTranscript:
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise BadInputError(f"It is not well-formed XML ({error}). {_SAVE_AGAIN}") from error
    if root.tag != "ANNOTATION_DOCUMENT":
        raise BadInputError(f"It is XML, but not ELAN's: its root is <{root.tag[:40]}>.")
    for header in root.iterfind("HEADER"):
        if (unit := header.get("TIME_UNITS", "milliseconds")) != "milliseconds":
            raise BadInputError(f"Its times are in {unit[:20]}, not milliseconds. {_SAVE_AGAIN}")
    try:
        origin_ms = _origin_ms(root)
        tiers = _tiers(root, origin_ms)
    except KeyError as error:
        raise BadInputError(f"It needs {error}, which it does not hold. {_SAVE_AGAIN}") from error
    except (ValueError, OverflowError) as error:
        raise BadInputError(f"A time is not in whole milliseconds. {_SAVE_AGAIN}") from error
    notes = [f"Times are the media file's: ELAN's plus its offset of {origin_ms} ms."]
    return from_tiers("ELAN", tiers, options, origin_ms / 1000, 0, notes if origin_ms else [])


def _origin_ms(root: Element) -> int:
    """Where ELAN's timeline begins in the linked audio, or else in the first video."""
    media = root.findall("HEADER/MEDIA_DESCRIPTOR")
    media.sort(key=lambda each: not each.get("MIME_TYPE", "").startswith("audio"))
    return int(media[0].get("TIME_ORIGIN", 0)) if media else 0


def _tiers(root: Element, origin_ms: int) -> list[FileTier]:
    slots_s = {
        slot.attrib["TIME_SLOT_ID"]: (int(ms) + origin_ms) / 1000 if ms else None
        for slot in root.iterfind("TIME_ORDER/TIME_SLOT")
        for ms in [slot.get("TIME_VALUE")]
    }
    elements = root.findall("TIER")
    spans: dict[str, TextInterval] = {}
    guessed: set[str] = set()
    for tier in _parents_first(elements):
        spans |= _aligned(tier, slots_s, guessed)
        spans |= _referring(tier, spans)
    return [
        FileTier(
            name=tier.attrib["TIER_ID"],
            spans=[spans[each.attrib["ANNOTATION_ID"]] for each in tier.iterfind("ANNOTATION/*")],
            participant=tier.get("PARTICIPANT", "").strip(),
            type=tier.get("LINGUISTIC_TYPE_REF", ""),
            parent=tier.get("PARENT_REF"),
        )
        for tier in elements
    ]


def _parents_first(tiers: list[Element]) -> list[Element]:
    children = defaultdict(list)
    for tier in tiers:
        children[tier.get("PARENT_REF")].append(tier)
    ordered = children.pop(None, [])
    for tier in ordered:
        ordered.extend(children.pop(tier.attrib["TIER_ID"], []))
    if children:
        raise KeyError(next(iter(children)))
    return ordered


def _aligned(
    tier: Element, slots_s: dict[str, float | None], guessed: set[str]
) -> dict[str, TextInterval]:
    """A subdivision's inner time slots may have no time. They are spaced evenly, as in ELAN."""
    annotations = tier.findall("ANNOTATION/ALIGNABLE_ANNOTATION")
    edges = [(a.attrib["TIME_SLOT_REF1"], a.attrib["TIME_SLOT_REF2"]) for a in annotations]
    following = dict(edges)
    for first, second in edges:
        if (start_s := slots_s[first]) is not None:
            chain = [second]
            while slots_s[chain[-1]] is None and chain[-1] in following:
                chain.append(following.pop(chain[-1]))
            if (end_s := slots_s[chain[-1]]) is not None:
                for step, slot in enumerate(chain[:-1], start=1):
                    slots_s[slot] = start_s + (end_s - start_s) * step / len(chain)
                    guessed.add(slot)
    spans = {}
    for annotation, (first, second) in zip(annotations, edges, strict=True):
        start_s, end_s, text = slots_s[first], slots_s[second], _text(annotation)
        if start_s is None or end_s is None:
            raise BadInputError(
                f"{text[:40]!r} on the tier {tier.get('TIER_ID')!r} has no time. Align it in ELAN."
            )
        estimated = first in guessed or second in guessed
        spans[annotation.attrib["ANNOTATION_ID"]] = TextInterval(start_s, end_s, text, estimated)
    return spans


def _referring(tier: Element, known: dict[str, TextInterval]) -> dict[str, TextInterval]:
    """Annotations that refer to the same parent share its time evenly, in their order."""
    siblings = defaultdict(list)
    for annotation in tier.iterfind("ANNOTATION/REF_ANNOTATION"):
        siblings[annotation.attrib["ANNOTATION_REF"]].append(annotation)
    spans = {}
    for parent_id, own in siblings.items():
        parent = known[parent_id]
        share_s = (parent.end_s - parent.start_s) / len(own)
        for place, annotation in enumerate(own):
            spans[annotation.attrib["ANNOTATION_ID"]] = TextInterval(
                parent.start_s + share_s * place,
                parent.end_s - share_s * (len(own) - 1 - place),
                _text(annotation),
                parent.estimated or len(own) > 1,
            )
    return spans


def _text(annotation: Element) -> str:
    return annotation.findtext("ANNOTATION_VALUE", "")
