"""Cross-validation of methods on spatial folds."""
