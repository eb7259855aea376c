"""Two grippers lift a pot in MuJoCo: record, convert, train and evaluate."""
