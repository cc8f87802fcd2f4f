"""Checks that span sections, such as that a name exists and that no two apps write one table."""
