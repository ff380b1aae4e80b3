"""Fixtures for the framework adapters."""

import pytest

from gatekeeper import Document, Gatekeeper

from support.adapters import METADATA_BY_ID


@pytest.fixture(scope="session")
def tenant_keeper(tmp_path_factory, no_user_settings):
    """Return an index in which each document of `METADATA_BY_ID` answers `QUESTION`."""
    keeper = Gatekeeper(tmp_path_factory.mktemp("tenants"))
    keeper.add(
        Document(name, f"Firmware {number}.2 fixes BGP flaps.", metadata=metadata)
        for number, (name, metadata) in enumerate(METADATA_BY_ID.items(), start=5)
    )
    return keeper
