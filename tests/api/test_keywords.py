"""The signature of `swarm.crawl`, which repeats the declaration of the options."""

import inspect
from dataclasses import fields
from functools import partial
from typing import Literal, get_args, get_origin, get_type_hints

import httpx
import pytest

import swarm
from swarm.agent.settings import EVERY_OPTION, LAB_KEYS, Settings, Setup
from swarm.api.crawl import PYTHON_ONLY

PARAMETERS = inspect.signature(swarm.crawl).parameters
crawl = partial(swarm.crawl, "a.test", transport=httpx.MockTransport(lambda _: httpx.Response(404)))


def test_each_option_is_a_keyword_with_its_default_and_its_help():
    assert set(PARAMETERS) == {"seeds", *PYTHON_ONLY, *EVERY_OPTION}, "add it to api/keywords.py"
    for option in (*fields(Settings), *fields(Setup)):
        assert PARAMETERS[option.name].default == option.default
        assert f"\n{option.name} " in swarm.crawl.__doc__
    assert "--" not in swarm.crawl.__doc__


@pytest.mark.parametrize("name", [name for name, each in EVERY_OPTION.items() if each.choices])
def test_choices_are_literals(name):
    kind = get_type_hints(swarm.crawl)[name]
    (literal,) = [each for each in (kind, *get_args(kind)) if get_origin(each) is Literal]
    assert get_args(literal) == EVERY_OPTION[name].choices + (LAB_KEYS if name == "key" else ())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"max_pages": -1}, "max_pages= must be at least 0, not -1"),
        ({"max_pages": 1.5}, "max_pages= cannot be 1.5: it takes a whole number"),
        ({"scope": "web"}, "scope= is one of page, prefix, site, domain, all, not 'web'"),
        ({"sitemaps": 2}, "sitemaps= cannot be 2: it takes true or false"),
        ({"robots": "ignore"}, "robots= ignore needs contact="),
        ({"exclude": "--scope("}, "exclude= '--scope\\(' is no regular expression"),
        ({"accept": True}, "accept= takes a plain function from a page to a bool"),
        ({"cookies": {"a": 1}}, "cookies= takes one line of text"),
    ],
)
def test_an_error_names_the_keyword_and_what_it_takes(keywords, message):
    with pytest.raises(swarm.UsageError, match=message), crawl(**keywords):
        pass
