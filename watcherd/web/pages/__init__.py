"""Gathers the console's pages. They only read: their buttons call the API."""

from watcherd.web.pages import (
    actions,
    apps,
    audits,
    dataflows,
    editor,
    entrance,
    forms,
    reports,
    runs,
    tables,
    watchers,
)

ROUTES = [
    route
    for module in (
        entrance,
        watchers,
        apps,
        editor,
        forms,
        tables,
        reports,
        runs,
        audits,
        dataflows,
        actions,
    )
    for route in module.routes
]
