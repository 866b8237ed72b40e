"""Optional `limit` and `offset` for routes that return a whole list by default."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, TypeVar

from fastapi import Depends, Query, Response

Member = TypeVar("Member")
Offset = Annotated[int, Query(ge=0, lt=2**31)]


@dataclass
class _Paging:
    response: Response
    limit: Annotated[int | None, Query(ge=1, lt=2**31, description="By default, all")] = None
    offset: Offset = 0

    def of(self, whole: Sequence[Member]) -> list[Member]:
        """Returns the page, and sets the header `Deixis-Total` to the length of the whole list."""
        self.response.headers["Deixis-Total"] = str(len(whole))
        return list(whole[self.offset :][: self.limit])


Paging = Annotated[_Paging, Depends()]
