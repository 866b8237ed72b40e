"""The study's plan of participant by room by scenario, and the takes that fill it."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from deixis.errors import BadInputError
from deixis.fields import Frozen, Name, Role
from deixis_server.storage import sessions
from deixis_server.storage.database import Database, Transaction, get_property, set_property
from deixis_server.storage.edit_conflicts import EDITING, Edit
from deixis_server.storage.sessions import StoredSession

_PROPERTY = "study_plan"
_MOST_CELLS = 20_000


def _key(name: str) -> str:
    """Rooms and scenarios are typed before each take, so case and spaces are ignored."""
    return "".join(name.split()).casefold()


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for name in filter(str.strip, names):
        first.setdefault(_key(name), name)
    return tuple(first.values())


_Listed = Annotated[tuple[Name, ...], Field(max_length=_MOST_CELLS)]
Names = Annotated[tuple[Name, ...], AfterValidator(_distinct)]


class RecordingPlan(Frozen):
    """Every participant is to do every scenario in every room."""

    participants: Annotated[tuple[Name, ...], AfterValidator(lambda n: tuple(dict.fromkeys(n)))]
    rooms: Names
    scenarios: Names
    role: Role | None = Field(default=None, description="Only takes in this role count")

    @property
    def size(self) -> int:
        return len(self.participants) * len(self.rooms) * len(self.scenarios)


class NewPlan(Edit):
    """Omitted fields stay as they are. The first plan needs all three lists."""

    participants: _Listed = ()
    rooms: _Listed = ()
    scenarios: _Listed = ()
    role: Role | None = Field(default=None, description="Null for either role")


class PlannedTake(Frozen):
    id: str
    name: str
    take: int
    mark: str


class PlanCell(Frozen):
    participant: str
    room: str
    scenario: str
    takes: list[PlannedTake] = Field(description="Oldest first. Marked ones do not count")


class Checklist(Frozen):
    plan: RecordingPlan
    saved: bool = Field(description="If not, the plan is what unmarked sessions hold")
    recorded: int
    remaining: int
    cells: list[PlanCell] = Field(description="Only those that have a take")
    unplanned: list[PlannedTake] = Field(description="Unmarked sessions that fill no cell")


def save_plan(database: Database, edit: NewPlan) -> None:
    with EDITING, database.write() as tx:
        edit.check(current := _saved(tx))
        plan = RecordingPlan(**current | edit.given())
        if not 0 < plan.size <= _MOST_CELLS:
            raise BadInputError(
                f"The plan's participants by rooms by scenarios must make 1 to {_MOST_CELLS:,} "
                f"recordings, not {plan.size:,}."
            )
        set_property(tx, _PROPERTY, plan.model_dump_json())


def forget_plan(database: Database, edit: Edit) -> None:
    with EDITING, database.write() as tx:
        edit.check(_saved(tx))
        set_property(tx, _PROPERTY, "")


def _saved(tx: Transaction) -> dict[str, Any]:
    """The stored plan, with empty lists if there is none."""
    stored: dict[str, Any] = json.loads(get_property(tx, _PROPERTY) or "{}")
    return NewPlan().model_dump(mode="json") | stored


def checklist(database: Database) -> Checklist:
    with database.read() as tx:
        stored = get_property(tx, _PROPERTY)
        stopped = [each for each in reversed(sessions.newest_first(tx)) if each.stop]
    plan = (
        RecordingPlan.model_validate_json(stored)
        if stored
        else _held([s for s in stopped if not s.mark])
    )
    rooms, scenarios = ({_key(n): n for n in names} for names in (plan.rooms, plan.scenarios))
    cells, unplanned = defaultdict(list), []
    for session in stopped:
        take = PlannedTake(id=session.id, name=session.name, take=session.take, mark=session.mark)
        room, scenario = rooms.get(_key(session.room)), scenarios.get(_key(session.scenario))
        people = {p.pseudonym for p in session.participants if plan.role in (None, p.role)}
        planned = sorted(people.intersection(plan.participants)) if room and scenario else []
        for pseudonym in planned:
            cells[pseudonym, room, scenario].append(take)
        if not (planned or take.mark):
            unplanned.append(take)
    recorded = sum(any(not take.mark for take in takes) for takes in cells.values())
    return Checklist(
        plan=plan,
        saved=bool(stored),
        recorded=recorded,
        remaining=plan.size - recorded,
        cells=[
            PlanCell(participant=p, room=r, scenario=s, takes=t) for (p, r, s), t in cells.items()
        ],
        unplanned=unplanned,
    )


def _held(found: list[StoredSession]) -> RecordingPlan:
    return RecordingPlan(
        participants=sorted(p.pseudonym for each in found for p in each.participants),
        rooms=sorted(_distinct(each.room for each in found)),
        scenarios=_distinct(each.scenario for each in found),
    )
