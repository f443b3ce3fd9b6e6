"""Reports the things on a host that each task manages or wrote, for the provider's ledger."""
