"""Builds tb_session and tb_visitor, which have one row for each id on each day."""
