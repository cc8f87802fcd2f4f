"""Code that both planes use to talk to servers: each cloud's sign-in rules, and WebHDFS.

It works from the access records of `contract/access.py`, and never from the config. The cloud
modules import a vendor's library only when a function needs it.
"""
