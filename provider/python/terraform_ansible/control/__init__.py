"""Changes what Ansible does, so that a run is safe with nobody at the terminal."""
