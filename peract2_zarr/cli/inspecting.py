"""The commands that look at data and change nothing."""

import peract2_zarr
from peract2_zarr.cli.call import JSON, TASK_NAMES, Call, named, print_json, shown
from peract2_zarr.cli.options import Option, options_of
from peract2_zarr.config.marks import Group
from peract2_zarr.inspection.statistics import format_stats
from peract2_zarr.inspection.summary import format_info


def info(call: Call) -> None:
    """Show a store's arrays, tasks and provenance.

    Example: peract2-zarr info data/sample.zarr --episodes
    """
    options = options_of(peract2_zarr.info) | {"json": JSON} | TASK_NAMES
    options["episodes"] = options["episodes"]._replace(group=Group.OUTPUT)
    given = call.parse(info, options, store="STORE")
    store = named(given["store"], given["task_names"])
    found = peract2_zarr.info(store, episodes=given["episodes"])
    print_json(found) if given["json"] else print(format_info(found))


def validate(call: Call) -> int:
    """Check that a store or a replay folder is intact.

    The exit status is 1 if there is a fault.

    Example: peract2-zarr validate data/sample.zarr --deep
    """
    options = options_of(peract2_zarr.validate) | TASK_NAMES
    given = call.parse(validate, options, path="STORE|REPLAY_FOLDER")
    path = named(given["path"], given["task_names"])
    print(report := peract2_zarr.validate(path, deep=given["deep"], progress=call.progress))
    return 0 if report.ok else 1


def audit(call: Call) -> int:
    """Find swapped arms, wrong calibration, repeats and unusual episodes.

    The exit status is 1 if there is a fault.

    Example: peract2-zarr audit data/sample.zarr -o data/suspects.txt
    """
    options = options_of(peract2_zarr.audit) | {"json": JSON} | TASK_NAMES
    given = call.parse_with_settings(audit, options, source="STORE|SOURCE...")
    as_json, names = given.pop("json"), given.pop("task_names")
    given["source"] = [named(path, names, only_foreign=True) for path in given["source"]]
    report = peract2_zarr.audit(**given, progress=call.progress)
    print_json(report.to_json()) if as_json else print(report)
    return 0 if report.ok else 1


def stats(call: Call) -> None:
    """Show a store's counts, its workspace and the statistics for normalising.

    Several stores are counted as one. What --json prints is the file that Normaliser loads.

    Example: peract2-zarr stats data/sample.zarr --json > data/stats.json
    """
    options = options_of(peract2_zarr.stats) | options_of(peract2_zarr.Store.select, "tasks")
    given = call.parse(stats, options | {"json": JSON} | TASK_NAMES, store="STORE...")
    several = len(given["store"]) > 1
    stores = [named(path, given["task_names"], only_foreign=several) for path in given["store"]]
    store = peract2_zarr.open_store(stores, tasks=given["tasks"])
    found = peract2_zarr.stats(store, depth=given["depth"], progress=call.progress)
    print_json(found) if given["json"] else print(format_stats(found))


def keyframes(call: Call) -> None:
    """List or plot a source's keyframes without converting it.

    Example: peract2-zarr keyframes data/sample --preset waypoints --compare 3dfa
    """
    summary = Option(bool, False, "Print only the totals and the unusual episodes.", Group.OUTPUT)
    options = options_of(peract2_zarr.inspect_keyframes) | {"summary": summary, "json": JSON}
    given = call.parse_with_settings(keyframes, options, source="SOURCE...")
    as_json, short = given.pop("json"), given.pop("summary")
    report = peract2_zarr.inspect_keyframes(**given, progress=call.progress)
    if as_json:
        print_json(report.to_json())
    else:
        print(report.summary() if short else report)


def view(call: Call) -> None:
    """Write one HTML file that shows a store or a source in 2D and 3D.

    The file works offline.

    Example: peract2-zarr view data/sample.zarr -o data/sample.html
    """
    options = options_of(peract2_zarr.view) | TASK_NAMES
    given = call.parse_with_settings(view, options, source="STORE|SOURCE...")
    print(peract2_zarr.view(**shown(given), progress=call.progress))
