"""The tool that follows a target's batches on Platform, so that no Spark job waits for them."""

from watcherd.contract.access import Credentials
from watcherd.contract.platform import PlatformFigures
from watcherd.contract.spec import PlatformRequest
from watcherd_jobs.errors import JobError, RetryableError
from watcherd_jobs.lake import Lake
from watcherd_jobs.publish.targets.adobe_platform.sending import send


def answer(request: PlatformRequest, credentials: Credentials) -> PlatformFigures:
    lake = Lake(request.app.store, credentials, request.run_id)
    try:
        return send(None, lake, request.app, request.publish)
    except (RetryableError, OSError) as error:
        raise JobError(str(error)) from None
