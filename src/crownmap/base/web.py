"""Requests to outside services: named, with timeouts, and retried as each service asks."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import requests
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from crownmap.base.version import __version__

USER_AGENT = f"crownmap/{__version__}"  # Zenodo refuses a library's default
TIMEOUT_S = 60  # of silence: Zenodo is slow to start a large file
RETRIES, BACKOFF_S = 5, 1  # pauses that double, for half a minute in all
_LONGEST_PAUSE_S = 300  # NEON's rate limit recovers in full within 250 s


class _Retry(Retry):
    def get_retry_after(self, response: Any) -> float | None:
        """NEON spells the header its own way, and may give only the seconds until its limit resets."""
        names = ("Retry-After", "RetryAfter", *["X-RateLimit-Reset"] * (response.status == 429))
        for stated in filter(None, map(response.headers.get, names)):
            with suppress(InvalidHeader):
                return min(self.parse_retry_after(stated), _LONGEST_PAUSE_S)
        return None


class Session(requests.Session):
    """`secrets` are headers that go only to the server of `home`, even when it redirects."""

    def __init__(self, home: str = "", secrets: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self.home, self.secrets = home, secrets or {}
        self.headers["User-Agent"] = USER_AGENT
        busy = (429, 500, 502, 503, 504)
        retry = _Retry(
            RETRIES, connect=1, read=1, backoff_factor=BACKOFF_S, status_forcelist=busy, raise_on_status=False
        )
        for scheme in ("http://", "https://"):
            self.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))

    def send(self, request: Any, **options: Any) -> requests.Response:
        for name, value in self.secrets.items():
            request.headers.pop(name, None)
            if not self.should_strip_auth(self.home, request.url):
                request.headers[name] = value
        return super().send(request, **options | {"timeout": TIMEOUT_S})


def failure(error: Exception) -> str:
    """Why a request failed. The error's own text is not used: it can quote a token or a signed address."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP {error.response.status_code}"
    if isinstance(error, requests.Timeout) or "timed out" in str(error):
        return f"no answer for {TIMEOUT_S:g} s"
    broken = requests.ConnectionError | requests.exceptions.ChunkedEncodingError
    return "no connection, or it was dropped" if isinstance(error, broken) else "the answer was not understood"
