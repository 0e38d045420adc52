"""The figures that matplotlib draws."""

import io

import pytest

from typica.report.figures import drawing


# matplotlib warns whenever it draws a box. U+10FFFD is for private use, so no font has it.
@pytest.mark.filterwarnings("error")
def test_no_name_is_drawn_as_boxes():
    with drawing(io.BytesIO(), 3, 2) as figure:
        axes = figure.subplots()
        axes.set_title("猫 é \U0010fffd")
        axes.set_yticks([0, 1], ["狗", "\U0010fffd"])
    assert axes.get_title() in ("猫 é <U+10FFFD>", "<U+732B> é <U+10FFFD>")
    assert axes.get_yticklabels()[1].get_text() == "<U+10FFFD>"
