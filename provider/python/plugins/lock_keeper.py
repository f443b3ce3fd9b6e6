"""The program of the process that holds a run's locks. The provider knows it by this name."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from terraform_ansible.control.lock_keeper import main

    main()
