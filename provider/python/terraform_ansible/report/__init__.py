"""Tells the provider what a run does. Censoring and caps on size happen before that."""
