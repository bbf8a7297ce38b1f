from traceback import format_exception

from swarm.errors import SwarmError, UsageError, ungroup


def group(*errors):
    return BaseExceptionGroup("", errors)


def test_a_lone_error_comes_out_of_any_number_of_groups():
    error = KeyError("bug")
    assert ungroup(error) is error
    assert ungroup(group(group(error))) is error
    assert not hasattr(error, "__notes__")


def test_errors_of_one_cause_become_the_first_and_none_is_dropped():
    first = UsageError("port 1 is taken")
    inner = ungroup(group(SwarmError("port 2 is taken"), OSError("the disk is full")))
    assert ungroup(group(first, group(inner, UsageError("port 1 is taken")))) is first
    shown = "".join(format_exception(first))
    assert [shown.count(text) for text in ("port 1", "port 2", "disk is full")] == [1, 1, 1]


def test_a_callback_that_fails_in_two_agents_raises_its_own_type():
    error = ungroup(group(KeyError("a"), KeyError("b")))
    assert (repr(error), error.__notes__) == ("KeyError('a')", ["At the same time: KeyError('b')"])


def test_a_bug_or_an_interrupt_never_hides_behind_an_expected_error():
    for other in (KeyError("bug"), KeyboardInterrupt()):
        mixed = group(SwarmError("the disk is full"), group(other))
        assert ungroup(mixed) is mixed
