import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from farwatch.tools.scan.labels import place_labels

SHARES = st.sampled_from([0, 0.01, 0.5, 1])
TEXTS = st.sampled_from(["1", "200", "gate", "門" * 64])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from([(320, 240), (4864, 3248), (240, 960)]), st.lists(st.tuples(TEXTS, SHARES, SHARES), max_size=30))
def test_labels_stay_whole_in_the_picture_and_apart(size, wanted):
    labels = place_labels([(text, (x * size[0], y * size[1])) for text, x, y in wanted], size)
    assert all(labels[:4])
    boxes = [label.place for label in labels if label]
    assert all(0 <= x <= size[0] - width and 0 <= y <= size[1] - height for x, y, width, height in boxes)
    for one, other in itertools.combinations(boxes, 2):
        assert any(one[n] + one[n + 2] <= other[n] or other[n] + other[n + 2] <= one[n] for n in (0, 1))
