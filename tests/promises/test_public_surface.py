import pytest

from helpers import surface


@pytest.mark.parametrize("name", ["python", "commands", "routes"])
def test_the_surface_is_as_promised(name):
    surface.check(name)
