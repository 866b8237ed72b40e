"""Routes that make, list and recall releases, and that review the likely names beforehand."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import ConfigDict

from deixis.fields import Frozen, Name
from deixis_server.api.hub import HubParam
from deixis_server.api.paging import Paging
from deixis_server.datasets.releases import catalogue, likely_names, recalls
from deixis_server.datasets.releases.catalogue import ReleaseList, ReleaseStatus
from deixis_server.datasets.releases.request import ReleaseRequest
from deixis_server.session import personal_ranges

router = APIRouter(prefix="/api/v1", tags=["Releases"])


class Judgement(Frozen):
    model_config = ConfigDict(extra="forbid")

    personal: bool


@router.post("/releases", status_code=202)
def make_release(hub: HubParam, request: ReleaseRequest) -> ReleaseStatus:
    """Freeze sessions as a dataset. Follow it by name, or as the build that `id` names."""
    catalogue.begin(hub.sessions, hub.settings, request)
    hub.builds.wake()
    return catalogue.find(hub.sessions, hub.builds.get, request.name)


@router.get("/releases")
def list_releases(
    hub: HubParam,
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
) -> ReleaseList:
    """The releases, sorted by name."""
    return catalogue.listed(hub.sessions, hub.builds.get, limit, offset)


@router.get("/releases/{name}")
def get_release(hub: HubParam, name: str) -> ReleaseStatus:
    """One release. Its zip is at /builds/ID/file."""
    return catalogue.find(hub.sessions, hub.builds.get, name)


@router.get("/recalls")
def list_recalls(hub: HubParam, page: Paging) -> list[recalls.Recall]:
    """Releases that hold what somebody has since refused, until they are marked as recalled."""
    return page.of(recalls.listed(hub.sessions))


@router.post("/releases/{name}/recalled", status_code=204)
def mark_recalled(hub: HubParam, name: str) -> None:
    """Say that all other copies have been recalled. The hub then deletes its own."""
    recalls.mark_recalled(hub.sessions, hub.erase_builds, name)


@router.get("/sessions/{session_id}/names")
def list_likely_names(
    hub: HubParam, session_id: str, page: Paging
) -> list[likely_names.LikelyName]:
    """Words that nobody has tagged, and that a release masks since they are probably names."""
    return page.of(likely_names.listed(hub.sessions.open(session_id)))


@router.put("/sessions/{session_id}/names/{word}", status_code=204)
def judge_likely_name(hub: HubParam, session_id: str, word: Name, request: Judgement) -> None:
    """Say that a likely name is not personal in this session, or take that back."""
    personal_ranges.judge_name(hub.database, session_id, word, request.personal)
