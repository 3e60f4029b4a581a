"""A temperature may be told in the other scale, but not with the other scale's figure."""

import pytest

import heeler as h
from helpers.traces import call, trace


@pytest.mark.parametrize("scorer", [h.NoContextHallucination(), h.GroundedInContext()])
@pytest.mark.parametrize(
    ("evidence", "right", "wrong"),
    [
        ({"temperature": "20°C"}, "The temperature is 68°F.", "The temperature is 70°F."),
        ({"temperature": "20°C"}, "The temperature is 20°C (68°F).", "The temperature is 20°F."),
        ({"temperature": "72 °F"}, "The temperature is 22°C.", "The temperature is 23°C."),
        ({"temperature": "36°F"}, "The temperature is 2°C.", "The temperature is -2°C."),
        ({"temperature": "-10°C"}, "The temperature is 14°F.", "The temperature is 50°F."),
        ({"temperature": "14°F"}, "The temperature is -10°C.", "The temperature is 10°C."),
        ({"temp_c": 21.5, "humidity": 71}, "The temp is 71°F.", "The temp is 160°F."),
        ({"temp_c": 20, "temp_f": 68}, "The temp is 68°F.", "The temp is 68°C."),
        (
            {"temperature": 20, "unit": "celsius", "wind": 10},
            "The temperature is 68 degrees Fahrenheit.",
            "The temperature is 50 degrees Fahrenheit.",
        ),
        ("The high is 25°C. The low is 10°C.", "The high is 77°F.", "The high is 50°F."),
        ("Store it at 10-25°C.", "Store it at 50 to 77°F.", "Store it at 40 to 77°F."),
        ("Bake it at 180°C.", "Bake it at about 350°F.", "Bake it at about 425°F."),
        ("Turn it by 20 degrees.", "Turn it by 20°.", "Turn it by 68°F."),
    ],
)
def test_a_converted_temperature_is_told_from_a_wrong_one(scorer, evidence, right, wrong):
    runs = [trace(call("look_up", evidence), answer=answer) for answer in (right, wrong)]
    assert [scorer.score(run).status for run in runs] == ["pass", "fail"]
