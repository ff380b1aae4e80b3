"""Fixtures, test servers and data that several test modules share."""
