"""Read or download one symbol's bars."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from foldcast.market.feeds import Delivery, Request, collect


class Order:
    """A request. Not a dataclass, so that Prefect does not search it for futures."""

    def __init__(self, request: Request) -> None:
        self.request = request

    def __repr__(self) -> str:
        return self.request.symbol


# The database records what has been read, and each call to a source has its own retries.
@task(task_run_name="{order!r}", cache_policy=NO_CACHE, persist_result=False)
def collect_bars(order: Order) -> Delivery | str:
    """New closed bars of one symbol, or why there are none."""
    return collect(order.request)
