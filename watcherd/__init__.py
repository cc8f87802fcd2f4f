"""This package is the control plane: small, always up, and free of Spark, Arrow and DuckDB."""
