"""Adapts each cloud's sign-in, from `watcherd.clients`, to Arrow and deltalake."""
