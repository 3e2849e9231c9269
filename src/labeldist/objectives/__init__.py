"""Losses, penalties and maps from features to scores, each with its gradient."""
