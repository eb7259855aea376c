"""The fixed list of PerAct2 tasks, and how other tasks get their ids."""

from collections.abc import Iterable, Sequence

TASKS = (
    "bimanual_push_box",
    "bimanual_lift_ball",
    "bimanual_dual_push_buttons",
    "bimanual_pick_plate",
    "bimanual_put_item_in_drawer",
    "bimanual_put_bottle_in_fridge",
    "bimanual_handover_item",
    "bimanual_pick_laptop",
    "bimanual_straighten_rope",
    "bimanual_sweep_to_dustpan",
    "bimanual_lift_tray",
    "bimanual_handover_item_easy",
    "bimanual_take_tray_out_of_oven",
)
"""The names of the 13 PerAct2 tasks, in the order of their ids."""

# A bare name such as `straighten_rope` is no alias: classic RLBench has one-arm tasks so named.
_EARLIER_NAMES = {task.replace("bimanual_", "coordinated_"): task for task in TASKS}
_EARLIER_NAMES["dual_push_buttons"] = "bimanual_dual_push_buttons"
_EARLIER_NAMES["handover_item"] = "bimanual_handover_item"
_EARLIER_NAMES["handover_item_easy"] = "bimanual_handover_item_easy"


def current_name(task: str) -> str:
    """Today's name of a task that PerAct2's earlier release may have named differently."""
    return _EARLIER_NAMES.get(task, task)


def standard_tasks(hands: int) -> tuple[str, ...]:
    """The tasks whose ids are fixed before any data is seen."""
    if hands == 2:
        return TASKS
    return ()


def extend_tasks(known: Sequence[str], names: Iterable[str]) -> list[str]:
    """`known` with its ids unchanged, then the names that it lacks."""
    return list(dict.fromkeys([*known, *names]))
