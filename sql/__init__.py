"""Migrations, views and named queries."""
