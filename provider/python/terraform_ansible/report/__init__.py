"""Tells the provider what a run does. Results are censored and capped before they are sent."""
