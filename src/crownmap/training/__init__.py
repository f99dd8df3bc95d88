"""Training and adapting models on a user's annotated plots."""
