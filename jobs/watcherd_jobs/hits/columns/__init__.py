"""Defines the default columns of the four tables, as pure functions of Arrow tables."""
