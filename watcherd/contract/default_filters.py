"""The filters that the event process can apply before the user's."""

# In the order in which they apply.
DEFAULT_FILTERS = (
    "excluded_hits",
    "background_hits",
    "data_source_hits",
    "transaction_id_hits",
    "video_heartbeats",
    "duplicate_hits",
)
# Each with the `hit_source` codes that it removes. They are off by default, as Workspace counts
# uploaded rows.
UPLOAD_FILTERS = {"data_source_hits": ("5", "8", "9"), "transaction_id_hits": ("7",)}
UPLOAD_SOURCES = tuple(code for codes in UPLOAD_FILTERS.values() for code in codes)
