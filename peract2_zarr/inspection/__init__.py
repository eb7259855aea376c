"""All that looks at data: summaries, statistics, keyframe tables, the audit and the viewer."""
