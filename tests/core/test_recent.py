from bot.core.recent import Recent


def test_the_key_that_was_set_longest_ago_makes_way():
    recent = Recent(2)
    recent.update([("a", 1), ("b", 2), ("a", 3), ("c", 4)])
    assert recent == {"a": 3, "c": 4}
