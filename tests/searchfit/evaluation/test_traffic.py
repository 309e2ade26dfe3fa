import pytest

import searchfit


def logs(rates, users=400, searches=5):
    """Each user clicks on all of their searches or on none, so the searches tell no more than the users."""
    queries, events = [], []
    for side, rate in rates.items():
        for user in range(users):
            clicks = user < rate * users
            for key in (f"{side}-{user}-{number}" for number in range(searches)):
                queries.append(
                    {"query_id": key, "client_id": f"{side}{user}", "query_attributes": {"side": side}}
                )
                events += [
                    {"query_id": key, "action_name": one} for one in ["impression", *["click"] * 2 * clicks]
                ]
    return {"searches": queries, "events": events}


def test_a_gain_in_clicks_has_an_interval_that_counts_users():
    result = searchfit.traffic(**logs({"old": 0.3, "new": 0.5}))
    (clicks,) = result.comparisons
    assert (result.searches, result.users) == ({"old": 2000, "new": 2000}, {"old": 400, "new": 400})
    assert (clicks["base"], clicks["tuned"], clicks["change"]["mean"]) == pytest.approx((0.3, 0.5, 0.2))
    assert clicks["change"]["high"] - clicks["change"]["mean"] == pytest.approx(0.067, abs=0.005)


def test_a_log_of_one_side_or_of_no_clicks_is_refused():
    with pytest.raises(searchfit.SearchfitError, match="both sides"):
        searchfit.traffic(**logs({"old": 0.3}, users=3))
    with pytest.raises(searchfit.SearchfitError, match="No click"):
        searchfit.traffic(**logs({"old": 0, "new": 0}, users=3))
