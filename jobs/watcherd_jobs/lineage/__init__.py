"""What an app's tables were built from, and so what is stale, frozen or whole."""

from watcherd_jobs.lineage.comparing import Lineage

__all__ = ["Lineage"]
