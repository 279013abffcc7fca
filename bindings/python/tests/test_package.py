"""What the package makes public."""

import pathlib

import pytest

import fuselift

PACKAGE = pathlib.Path(__file__).parents[1]


def test_only_the_listed_names_are_public():
    public = {name for name in vars(fuselift) if not name.startswith("_")} - {"torch"}
    assert public == {*fuselift.__all__} - {"__version__"}
    assert {getattr(fuselift, name).__module__ for name in public} == {"fuselift"}


@pytest.mark.parametrize("name", ["LICENSE-APACHE", "LICENSE-MIT"])
def test_the_licences_are_the_repositorys(name):
    assert (PACKAGE / name).read_text() == (PACKAGE.parents[1] / name).read_text()
