"""What requests may ask and what replies hold. These classes also write the OpenAPI page."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StringConstraints,
    model_validator,
)

#: Bytes of a body, and of a query string.
MAX_BODY, MAX_QUERY = 2**20, 2**13
MAX_K = 1000
MAX_HISTORY = 1000
#: Items to score, to allow or to deny.
MAX_CANDIDATES = 10_000
#: Conditions in ``where``, and the characters of each.
MAX_CONDITIONS, MAX_CONDITION = 16, 500


def _id(given: Any) -> str | int | float:
    """A large float may be another ID, rounded. Tables of text take a NUL for the end."""
    if type(given) is str and "\0" not in given:
        return given
    if type(given) is int or (type(given) is float and abs(given) < 2**53):
        return given
    raise ValueError("an ID must be text without NUL, or an exact number")


Id = Annotated[str | int | float, PlainValidator(_id, json_schema_input_type=str | int)]
Candidates = Annotated[list[Id], Field(max_length=MAX_CANDIDATES, fail_fast=True)]
History = Annotated[list[Id], Field(max_length=MAX_HISTORY, fail_fast=True)]
Conditions = Annotated[
    list[Annotated[str, StringConstraints(max_length=MAX_CONDITION)]],
    Field(max_length=MAX_CONDITIONS, fail_fast=True),
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]
Unknown = Annotated[
    Literal["error", "popular"],
    Field(description="An unknown person gets a 404, or what is popular"),
]

#: The parameters that a URL may repeat.
LISTS = frozenset({"items", "allow", "deny", "where"})


class Ask(BaseModel):
    """A request. A misspelled filter is refused, since it would otherwise filter nothing."""

    model_config = ConfigDict(extra="forbid")


class ListAsk(Ask):
    """The length and the filters of a list."""

    k: int = Field(default=10, ge=1, le=MAX_K, description="The length of the list")
    allow: Candidates | None = Field(default=None, description="The only items to choose from")
    deny: Candidates | None = Field(default=None, description="Items to leave out")
    where: Conditions | None = Field(
        default=None, description="Conditions on attributes, as `price < 20`"
    )
    diversity: float = Field(default=0.0, ge=0, le=1, description="Trades score for variety")


class Similar(ListAsk):
    """The items most like one."""

    item: Id


class PersonAsk(ListAsk):
    """A list for one person."""

    exclude_seen: bool | None = Field(
        default=None, description="Hide the person's own items; by default, as the model was fitted"
    )
    unknown: Unknown = "error"


class UserList(PersonAsk):
    """A list for a user."""

    user: Id


class PersonList(PersonAsk):
    """A list for a user, for a user with the items of the last minutes, or for a visitor."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"items": ["tea", "jam"], "k": 5}]})

    user: Id | None = None
    items: History | None = Field(
        default=None, description="What the person has just had, oldest first"
    )

    @model_validator(mode="after")
    def _names_somebody(self) -> Self:
        if self.user is None and self.items is None:
            raise ValueError("give a user, a visitor's items, or both")
        return self


class Score(Ask):
    """One user's scores of the given items."""

    user: Id
    items: Candidates
    unknown: Unknown = "error"


class Entry(BaseModel):
    """An item under its ID in the log."""

    item: int | float | str
    score: float | None = Field(description="Null only in `/score`, for an item that has none")


class Items(BaseModel):
    """The best first, or for `/score`, in the order asked for."""

    items: list[Entry]
    fallback: bool = Field(default=False, description="Present if the person is unknown")
    unknown_items: list[int | float | str] = Field(
        [], description="Present if the request named any"
    )


class Health(BaseModel):
    """A model is warm and in service."""

    status: Literal["ok"]
    model: str = Field(description="Its version, as in the header `X-Graphrec-Model` of each list")
    stale: bool = Field(description="The folder holds something else, which could not be loaded")


class Error(BaseModel):
    """Why the request got no answer."""

    error: str
