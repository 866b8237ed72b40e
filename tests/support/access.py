"""Tokens of a real hub, and its sockets."""

from websockets.sync.client import connect


def issue(hub, name, role):
    return (
        hub.http.post("/tokens", json={"name": name, "role": role})
        .raise_for_status()
        .json()["token"]
    )


def bearing(token):
    return {"Authorization": f"Bearer {token}"}


def socket(hub, path, headers, **options):
    url = f"ws://127.0.0.1:{hub.port}/api/v1/{path}"
    return connect(url, proxy=None, additional_headers=headers, **options)


def as_header(cookies):
    return {"Cookie": "; ".join(f"{name}={value}" for name, value in cookies.items())}
