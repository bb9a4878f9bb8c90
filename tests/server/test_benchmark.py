"""The benchmark's load generator pairs replies with their requests, and its judge can say no."""

from benchmarks.serving import load
from benchmarks.serving.subjects import Truth


def test_each_reply_is_counted_for_its_own_request(client):
    requests = [load.get(f"/recommend?user=1&k={k}") for k in range(1, 21)]
    port = client.base_url.port
    for replies in (load.closed(port, requests, 4)[0], load.open_loop(port, requests, 400, 0.05)):
        lengths = {reply.place + 1: len(reply.json()["items"]) for reply in replies}
        assert lengths == {k: k for k in range(1, 21)}


def test_only_the_best_items_with_their_scores_are_right():
    def agrees(*pairs, deny=()):
        content = {"items": [{"item": item, "score": score} for item, score in pairs]}
        return Truth({"u": {"a": 3, "b": 2, "c": 2, "d": 1}}).agrees(content, "u", 2, deny)

    assert agrees(("a", 3), ("b", 2)) and agrees(("a", 3), ("c", 2))
    assert not agrees(("a", 3)) and not agrees(("a", 3), ("d", 1))
    assert not agrees(("a", 3), ("d", 2)) and not agrees(("b", 2), ("a", 3))
    assert not agrees(("a", 3), ("b", 2), deny=["a"])
    assert not agrees(("b", 2), ("b", 2), deny=["a"])
