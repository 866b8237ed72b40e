"""All that a release holds besides its pictures and streams."""

from collections import Counter
from dataclasses import dataclass, field

from deixis_server.datasets.releases import records
from deixis_server.datasets.releases.request import ReleaseRequest


@dataclass
class ReleaseContents:
    request: ReleaseRequest
    split_note: str
    recordings: list[records.ReleaseRecording] = field(default_factory=list)
    settings: dict[str, records.ReleaseSetting] = field(default_factory=dict)
    utterances: list[records.ReleaseUtterance] = field(default_factory=list)
    annotations: list[records.Annotation] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    is_sample: bool = False

    def counts(self) -> dict[str, int]:
        people = {each.participant for one in self.recordings for each in one.participants}
        return {
            "recordings": len(self.recordings),
            "participants": len(people),
            "utterances": len(self.utterances),
            "references": len(self.annotations),
        }

    def without_views(self) -> dict[str, int]:
        """The number of references that have no view, by cause."""
        found = Counter(each.no_view_cause for each in self.annotations if each.no_view_cause)
        return dict(sorted(found.items()))

    def omissions(self) -> dict[str, int]:
        return dict(sorted((+self.left_out).items()))
