"""Short requests to the data plane, such as a query: JSON on stdin, JSON in a reply file.

A tool is a module, run as `python -m watcherd_jobs.tools NAME REPLY_FILE`. The first line of its
stdin has the credentials, and the rest is the request. One that refuses its request writes the
reason, as text, to the reply file and exits with `REFUSED`.
"""

REFUSED = 3
FORBIDDEN = 4  # the same, if the reason is the role of whoever asked
