import cv2
import numpy as np
import pytest

from cropscout.curation.images.registration import laid_on_frame, register
from tests.helpers import ground


def test_another_band_is_registered_and_another_place_is_not():
    first = cv2.resize(ground(0)[50:434, 50:434], (192, 192), interpolation=cv2.INTER_AREA)
    second = 255 - ground(0)[90:440, 20:370, ::-1]
    at = register(first, second)
    found = at.left, at.top, at.width, at.height
    assert found == pytest.approx(np.array([-30, 40, 350, 350]) / 384, abs=0.03)
    laid = laid_on_frame(cv2.resize(second, (round(192 * at.width),) * 2), at, (192, 192))
    assert np.corrcoef(laid[30:150, :150, 1].ravel(), first[30:150, :150, 1].ravel())[0, 1] < -0.8
    assert register(first, ground(1)[:350, :350]) is None
