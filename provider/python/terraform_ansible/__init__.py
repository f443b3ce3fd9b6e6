"""The provider's side inside `ansible-playbook`. It reports what happens and decides nothing."""
