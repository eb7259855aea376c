"""From sources to stores: plan, work in parallel, commit in order."""
