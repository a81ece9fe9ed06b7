"""Reach a server at an address that the user gave."""

import os
from contextlib import suppress

import httpx

from inferbook.errors import EnvironmentFault, InputError


def checked(url: str, name: str) -> str:
    """Return the address with a scheme (HTTP by default) and no final slash. `name` is what an error calls it."""
    whole = url.strip() if "://" in url else f"http://{url.strip()}"
    with suppress(httpx.InvalidURL):
        parsed = httpx.URL(whole)
        names_a_server = parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16
        has_extras = parsed.query or parsed.fragment or " " in whole
        if names_a_server and not has_extras:
            return whole.rstrip("/")
    raise InputError(f"{name}: that is not a server's address. Write it like http://127.0.0.1:8000.")


def token(variable: str) -> str | None:
    """Return the bearer token in an environment variable, or None if it is unset or empty."""
    value = os.environ.get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{variable} holds a character that cannot be sent. Export it again.")
    return value or None


def client(url: str, bearer: str | None, timeout_s: float = 30) -> httpx.Client:
    """Return an HTTP client for a server.

    It follows no redirect, which could take the token elsewhere, and reaches this machine without a proxy.
    """
    local = httpx.URL(url).host in ("127.0.0.1", "localhost", "::1")
    headers = {"Authorization": f"Bearer {bearer}"} if bearer else {}
    return httpx.Client(headers=headers, trust_env=not local, timeout=timeout_s)


def unreachable(url: str, error: Exception) -> EnvironmentFault:
    """Return the fault for a server that does not answer, without any password in its address."""
    cause = str(error) or type(error).__name__
    return EnvironmentFault("network", f"{httpx.URL(url).copy_with(userinfo=b'')} does not answer: {cause}.")


def require_access(reply: httpx.Response, variable: str) -> None:
    """Raise if the server refuses or redirects the request. `variable` is the one that holds its key."""
    if reply.status_code in (401, 403):
        remedy = f"Check {variable}." if os.environ.get(variable) else f"Export its key as {variable}."
        raise EnvironmentFault("token", f"The server refuses access (HTTP {reply.status_code}). {remedy}")
    if reply.is_redirect:
        raise InputError(f"The server redirects to {reply.headers.get('location')}. Give the final address.")
