"""Furnishes the demo's living room, in mocap's frame, around the places in script.toml."""

from functools import partial
from pathlib import Path

from demo import furniture, pictures
from demo.glb import Piece, encode
from demo.shapes import box, sheet

TARGET = Path(__file__).parents[2] / "capture_agents/deixis_agents/simulators/demo/room.glb"
# From the middle to the walls, and up to the ceiling.
_X, _Z, _HEIGHT = 3.0, 2.8, 2.7
_CREAM, _BLUE = "#f1e7d6", "#c3d3d9"


def _shell() -> list[Piece]:
    long, short = (partial(furniture.wall, 2 * half, _HEIGHT) for half in (_X, _Z))
    floor = sheet(2 * _X, 2 * _Z, pictures.planks()).turned("x", -90).at(0, 0, _Z)
    rug = sheet(3.2, 2.4, pictures.rug()).turned("x", -90).at(0, 0.006, 1.2)
    window = furniture.window(1.6, 1.25, pictures.garden())
    curtains = furniture.curtains(1.9, 2.2, "#c96f4f")
    return [
        Piece("floor", "Floor", [floor], (0, 0, 0), traits=("receptacle",)),
        Piece("ceiling", "Ceiling", [box((2 * _X, 0.1, 2 * _Z), "#ffffff")], (0, _HEIGHT, 0)),
        Piece("north wall", "Wall", long(_CREAM), (0, 0, -_Z)),
        Piece("east wall", "Wall", short(_BLUE), (_X, 0, 0), -90),
        Piece("south wall", "Wall", long(_CREAM), (0, 0, _Z), 180),
        Piece("west wall", "Wall", short("#f3dfc2"), (-_X, 0, 0), 90),
        Piece("rug", "Rug", [rug], (-0.4, 0, 1.0), rests_on=("floor",)),
        Piece("door", "Door", furniture.door(), (-1.5, 0, _Z), 180),
        Piece("window", "Window", window, (0, 0.95, -_Z)),
        Piece("curtains", "Curtains", curtains, (0, 0.2, 0.1 - _Z)),
    ]


def _on_the_walls() -> list[Piece]:
    boat = furniture.picture(1.14, 0.76, pictures.boat(), furniture.BRASS)
    mountains = furniture.picture(0.72, 0.54, pictures.mountains(), furniture.IRON)
    return [
        Piece("painting", "Painting", boat, (-_X, 1.32, 0.9), 90),
        Piece("mountain picture", "Painting", mountains, (_X, 1.35, 0.55), -90),
        Piece("clock", "Clock", furniture.clock(), (0.3, 1.85, _Z), 180),
    ]


def _on_the_floor() -> list[Piece]:
    stands = partial(Piece, traits=("moveable",), rests_on=("floor",))
    holds = partial(stands, traits=("moveable", "receptacle"))
    sofa = furniture.seating(3, "#4c9463", "#3b7a51")
    armchair = furniture.seating(1, "#d9a441", "#bd8930")
    return [
        holds("sofa", "Sofa", sofa, (-2.53, 0, 0.9), 90),
        holds("armchair", "Armchair", armchair, (0.95, 0, 2.15), -150),
        holds("table", "Coffee table", furniture.table(1.1, 0.42, 0.6), (-0.4, 0, 1.7)),
        holds("side table", "Side table", furniture.table(0.48, 0.55, 0.48), (-2.65, 0, 2.38)),
        holds("bookshelf", "Bookshelf", furniture.bookshelf(), (2.81, 0, -1.0), -90),
        holds("sideboard", "Sideboard", furniture.sideboard(), (2.78, 0, 0.55), -90),
        stands("lamp", "Floor lamp", furniture.lamp(2.45, 0.3, "#ffe3a1"), (-2.3, 0, -1.6)),
        stands("plant", "Plant", furniture.plant(), (2.3, 0, 1.7)),
        stands("robot vacuum", "Vacuum cleaner", furniture.robot_vacuum(), (0.9, 0, -2.1)),
    ]


def _small_things() -> list[Piece]:
    on_sofa, on_table, on_side_table, on_sideboard = (
        partial(Piece, traits=("pickupable",), rests_on=(name,))
        for name in ("sofa", "table", "side table", "sideboard")
    )
    table_lamp = furniture.lamp(0.52, 0.16, "#f4b9a0")
    return [
        on_sofa("yellow pillow", "Pillow", furniture.pillow("#eec04a"), (-2.4, 0.47, 1.56), 105),
        on_sofa("white pillow", "Pillow", furniture.pillow("#f2ece0"), (-2.4, 0.47, 0.24), 75),
        on_table("red cup", "Cup", furniture.cup("#d6402f"), (-0.6, 0.42, 1.66), 160),
        on_table("blue cup", "Cup", furniture.cup("#3878c7"), (-0.22, 0.42, 1.72), -20),
        on_side_table("table lamp", "Table lamp", table_lamp, (-2.65, 0.55, 2.38)),
        on_sideboard("vase", "Vase", furniture.vase("#2e8c94"), (2.78, 0.7, 0.9)),
        on_sideboard("radio", "Radio", furniture.radio(), (2.78, 0.7, 0.3), -100),
    ]


def build() -> bytes:
    return encode([*_shell(), *_on_the_walls(), *_on_the_floor(), *_small_things()])


if __name__ == "__main__":
    print(f"Wrote {TARGET.write_bytes(build()):,} bytes to {TARGET}.")
