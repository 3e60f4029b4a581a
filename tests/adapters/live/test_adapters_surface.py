from helpers import surface


def test_what_adapters_export_is_as_promised():
    surface.check("adapters")
