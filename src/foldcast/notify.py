"""Webhooks and heartbeats."""

import logging
from datetime import datetime

log = logging.getLogger(__name__)


def notify(url: str | None, *, workspace: str, as_of: datetime, outcome: str, text: str) -> None:
    """POST a run's outcome as JSON. A hook that is down never changes that outcome."""
    if url is None:
        return
    import httpx

    body = {"workspace": workspace, "as_of": as_of.isoformat(), "outcome": outcome, "text": text}
    try:
        with httpx.Client(transport=httpx.HTTPTransport(retries=2), timeout=10) as client:
            client.post(url, json=body).raise_for_status()
    except httpx.HTTPError as error:
        # The address itself stays out of the log: it is usually the secret.
        log.warning("The notification to %s failed (%s)", httpx.URL(url).host, type(error).__name__)
