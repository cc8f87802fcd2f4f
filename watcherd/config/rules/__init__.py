"""Checks the rules that span sections, such as that no two apps write one table."""
