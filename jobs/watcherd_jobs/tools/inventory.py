"""Says what a store holds of an app. It changes nothing, and needs no JVM."""

from watcherd.contract.access import Credentials
from watcherd.contract.inventory import Inventory
from watcherd.contract.spec import InventoryRequest
from watcherd_jobs.errors import JobError
from watcherd_jobs.lake import Lake
from watcherd_jobs.lake.store import store_errors
from watcherd_jobs.lineage import Lineage
from watcherd_jobs.lineage.inventory import take_inventory


def answer(request: InventoryRequest, credentials: Credentials) -> Inventory:
    lineage = Lineage(Lake(request.app.store, credentials), request.app)
    try:
        return take_inventory(lineage, request.known_months)
    except store_errors() as error:
        raise JobError(str(error).partition("\n")[0]) from None
