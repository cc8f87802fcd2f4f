"""Loads deliveries into tb_raw and tb_rejects."""
