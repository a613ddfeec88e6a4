"""Adapts the requests with which a real model goes on from replies that it never gave in this trial."""

from recorder.records.recordings import StoredReply
from recorder.replay.deltas import identical
from recorder.replay.matching import conversation_field
from recorder.state.codec import Json


class Takeover:
    def __init__(self, added_message: str | None = None) -> None:
        self.added_message = added_message
        self._responses: dict[str, tuple[str | None, list[Json]]] = {}
        """For the id of each replayed response, the id of the one before it and the items that it added."""
        self._before_added: tuple[int, Json] | None = None

    def note(self, request: Json, reply: StoredReply) -> None:
        """Call for each exchange that is replayed."""
        body = reply.body[-1][1] if reply.form == "events" and reply.body else reply.body
        response = body.get("response", body) if isinstance(body, dict) else None
        if isinstance(request, dict) and isinstance(response, dict) and response.get("object") == "response":
            # An item's id names something on a server, and so does reasoning that is not sealed inside it.
            output = [
                {name: value for name, value in item.items() if name != "id" or item["type"] == "reasoning"}
                for item in response.get("output") or ()
                if item.get("type") != "reasoning" or item.get("encrypted_content")
            ]
            earlier = request.get("previous_response_id")
            self._responses[str(response.get("id"))] = earlier, [*_items(request.get("input")), *output]

    def for_the_model(self, request: Json) -> Json:
        """The same object if it needs no change."""
        return self._with_added_message(self._with_history(request)) if isinstance(request, dict) else request

    def _with_history(self, request: dict[str, Json]) -> dict[str, Json]:
        """No server keeps what a replayed `previous_response_id` stands for, so the items go in its place."""
        previous, items, left = (
            request.get("previous_response_id"),
            request.get("input"),
            dict(self._responses),
        )
        if not isinstance(previous, str) or previous not in left:
            return request
        while previous in left:
            previous, earlier = left.pop(previous)
            items = [*earlier, *_items(items)]
        return {name: value for name, value in request.items() if name != "previous_response_id"} | {
            "input": items
        }

    def _with_added_message(self, request: dict[str, Json]) -> dict[str, Json]:
        name = conversation_field(request)
        if self.added_message is None or name is None or not (items := request[name]):
            return request
        if self._before_added is None:
            self._before_added = len(items), _plain(items[-1])
        place, last = self._before_added
        if len(items) < place or not identical(_plain(items[place - 1]), last):
            return request  # It is another conversation, or its server keeps the history.
        said = (
            {"parts": [{"text": self.added_message}]}
            if name == "contents"
            else {"content": self.added_message}
        )
        return request | {name: [*items[:place], {"role": "user", **said}, *items[place:]]}


def _items(given: Json) -> list[Json]:
    return [{"role": "user", "content": given}] if isinstance(given, str) else given or []


def _plain(value: Json) -> Json:
    """Without the cache marks, which move on with each request."""
    if isinstance(value, dict):
        return {name: _plain(member) for name, member in value.items() if name != "cache_control"}
    return list(map(_plain, value)) if isinstance(value, list) else value
