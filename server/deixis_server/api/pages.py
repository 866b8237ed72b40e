"""What a browser opens: the dashboard's pages, their sign-in, and the API's documentation."""

from importlib.resources import files
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse

from deixis.errors import NotFoundError
from deixis_server.access import rules
from deixis_server.api import access
from deixis_server.api.hub import HubParam

router = APIRouter(include_in_schema=False)
_signed_in = [Depends(access.require_access)]

_DASHBOARD = Path(__file__).parents[1] / "dashboard"
# Swagger UI's own files, from a package: a lab network may have no internet.
_SWAGGER = Path(str(files("fastapi_offline") / "static"))
_ASSETS = {path.name: path for folder in (_SWAGGER, _DASHBOARD) for path in folder.glob("*.*")}
# Windows takes these from its registry, where .js is often text/plain.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FORM_BYTES = 4096
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
}


async def dashboard(hub: HubParam, request: Request, token: str = "") -> Response:
    path = request.url.path
    bearer = hub.keyring.by_token(token) if token else None
    if bearer and bearer.role in rules.roles_for("GET", path):
        # The redirect takes the token out of the address bar, and keeps the link's other
        # parameters.
        asked = [(name, value) for name, value in request.query_params.items() if name != "token"]
        response = RedirectResponse(f"{path}?{urlencode(asked)}" if asked else path, 303)
        access.sign_in(hub, request, response, bearer)
        return response
    # A link with a refused token must not open the page under an earlier sign-in.
    if request.method == "GET" and not token and access.is_allowed(hub, request):
        return FileResponse(_DASHBOARD / f"{path[1:] or 'index'}.html", headers=_HEADERS)
    page = (_DASHBOARD / "sign-in.html").read_text(encoding="utf-8")
    return Response(page.replace(" hidden>", ">") if token else page, 401, _HEADERS, "text/html")


async def sign_in(hub: HubParam, request: Request) -> Response:
    """The form is posted, so that no token stays in the browser's history."""
    form = dict(parse_qsl((await request.body())[:_FORM_BYTES].decode(errors="replace")))
    token = "" if access.is_from_another_page(request) else form.get("token", "")
    return await dashboard(hub, request, token)


for _page in rules.PAGES:
    router.get(_page)(dashboard)
    router.post(_page)(sign_in)


@router.post("/sign-out", dependencies=_signed_in)
async def sign_out(hub: HubParam, request: Request) -> Response:
    access.sign_out(hub, request, response := RedirectResponse("/", 303))
    return response


@router.get("/assets/{name}", dependencies=_signed_in)
async def asset(name: str) -> FileResponse:
    if name not in _ASSETS:
        raise NotFoundError(f"There is no asset {name!r}.")
    path = _ASSETS[name]
    return FileResponse(path, headers=_HEADERS, media_type=_MEDIA_TYPES.get(path.suffix))


@router.get("/openapi.json", dependencies=_signed_in)
async def openapi(request: Request) -> JSONResponse:
    return JSONResponse(request.app.openapi())


@router.get("/docs", dependencies=_signed_in)
async def docs() -> Response:
    return get_swagger_ui_html(
        openapi_url="/openapi.json",
        title="Deixis API",
        swagger_js_url="/assets/swagger-ui-bundle.js",
        swagger_css_url="/assets/swagger-ui.css",
        swagger_favicon_url="/assets/icon.svg",
        swagger_ui_parameters={"validatorUrl": None},
    )
