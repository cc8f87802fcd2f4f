"""What the daemon is doing when it, or its job, is killed."""

from tests.crashes.acts import loading, outputs, rewriting

ACTS = {
    "erase": rewriting.Erase,
    "scrub": rewriting.Scrub,
    "maintain": rewriting.Maintain,
    "first_load": loading.FirstLoad,
    "resend": loading.Resend,
    "swap": loading.Swap,
    "landing": loading.Landing,
    "bucket": loading.Bucket,
    "first_publish": outputs.FirstPublish,
    "publish": outputs.Publish,
    "connector": outputs.Connector,
    "audit": outputs.Audit,
}
