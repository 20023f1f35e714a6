from itertools import islice

from storage import backoff


def test_delays_double_up_to_the_longest_and_stay_there():
    delays = list(islice(backoff.delays(0.25, 3), 2000))
    assert delays[:6] == [0.25, 0.5, 1, 2, 3, 3]
    assert delays[-1] == 3
