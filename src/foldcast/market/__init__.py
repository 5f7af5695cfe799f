"""Bars, trading calendars, releases and where they come from."""
