import pytest

from searchfit_core.readers.markup import strip_markup


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<p>Sleeps <b>t</b>wo &amp; dry.</p><ul><li>One</li><li>Two</li></ul>", "Sleeps two & dry. One Two"),
        ('<DIV class="a">4&nbsp;minutes<BR/>at\n most</DIV>', "4 minutes at most"),
        ("a<!-- <b> -->b<!doctype html>c<?xml?>d", "a b c d"),
        ("a<style>p > b {}</STYLE>b<script>1 < 2</script>c<script>d", "a b c d"),
        ("&#233;&#xE9;&eacute; &#0; &#xD800; &other; AT&T", "ééé &#0; &#xD800; &other; AT&T"),
        ("&lt;b&gt; &amp;amp;", "<b> &amp;"),
        ("1 < 2 > 0 and a <b", "1 < 2 > 0 and a <b"),
    ],
)
def test_markup_is_taken_out_and_the_rest_is_left(markup, text):
    assert strip_markup(markup) == text
