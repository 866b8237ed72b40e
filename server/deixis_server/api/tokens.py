"""Routes for tokens and the audit log."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import ConfigDict, Field

from deixis.fields import AgentName, Frozen, Label
from deixis_server.access.audit import AuditPage
from deixis_server.access.keyring import Bearer, IssuedToken, ListedToken
from deixis_server.api.access import BearerParam
from deixis_server.api.hub import HubParam
from deixis_server.api.paging import Offset, Paging
from deixis_server.storage.audit import Action
from deixis_server.storage.tokens import TokenRole

router = APIRouter(prefix="/api/v1", tags=["Access"])


class NewToken(Frozen):
    model_config = ConfigDict(extra="forbid")

    name: AgentName = Field(description="The token's owner, as the audit log will show")
    role: TokenRole


class Access(Bearer):
    database_id: str = Field(description="Keeps a page's unsent edits from reaching another hub")


@router.get("/access")
async def get_access(hub: HubParam, bearer: BearerParam) -> Access:
    """The name and role of the caller's token."""
    return Access(**bearer.model_dump(), database_id=hub.database.capture_id)


@router.get("/tokens")
def list_tokens(hub: HubParam, page: Paging) -> list[ListedToken]:
    return page.of(hub.keyring.listed())


@router.post("/tokens", status_code=201)
def add_token(hub: HubParam, request: NewToken) -> IssuedToken:
    return hub.keyring.issue(request.name, request.role)


@router.delete("/tokens/{name}", status_code=204)
def revoke_token(hub: HubParam, name: str) -> None:
    """Revokes a token, signs out its browsers and closes its sockets. An agent keeps its spool."""
    hub.keyring.revoke(name)


@router.post("/tokens/{name}/confirm", status_code=204)
def confirm_token(hub: HubParam, name: str) -> None:
    """Activates a token that was restored from a backup."""
    hub.keyring.confirm(name)


@router.get("/audit")
def list_audit(
    hub: HubParam,
    name: Annotated[Label | None, Query(description="Of a token")] = None,
    action: Action | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    offset: Offset = 0,
) -> AuditPage:
    """Exports, deletions, and changes of consent and tokens, newest first."""
    return hub.audit.page(limit, offset, name, action)
