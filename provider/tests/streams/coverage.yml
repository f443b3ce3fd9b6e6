# `make streams` records an apply of this playbook and the check after it. A task whose name starts
# with "Listed" depends on something that a check cannot know. One with "Judged" does not.
- hosts: all
  gather_facts: false
  vars:
    lazy: "{{ out.stdout }}"
  handlers:
    - {name: Listed handler of a change, raw: "true", listen: Always}
    - {name: Listed handler of a skipped task, raw: "true", listen: Skipped}
    - {name: Judged handler, raw: "true", listen: Never}
  tasks:
    - {name: Probe, raw: printf one, register: out, changed_when: false}
    - {name: Real, raw: printf two, register: real, changed_when: false, check_mode: false}
    - {name: Listed loop, ping: {}, loop: "{{ out.stdout_lines | default([]) }}"}
    - {name: Judged real value, ping: {data: "{{ real.stdout }}"}, ignore_errors: "{{ ansible_check_mode }}"}
    - {name: Pass on, set_fact: {passed: "{{ lazy | default('') }}"}}
    - {name: Listed by way of a fact, ping: {}, when: passed == 'one'}
    - {name: Judged skip, ping: {}, when: [real.stdout == 'other', passed == 'one'], notify: Never}
    - {name: Overwrite, set_fact: {passed: real}}
    - {name: Judged after the overwrite, ping: {}, when: passed == 'one'}

    - {name: Mode, set_fact: {dry: "{{ ansible_check_mode }}"}}
    - {name: Listed by check mode, ping: {}, when: not dry}

    - block:
        - {name: Insist, assert: {that: lazy | default('') == 'one'}}
        - {name: Listed rest of a block, ping: {}}
        - {name: Set in the block, set_fact: {from_block: true}}
      rescue:
        - {name: Listed rescue that ran, ping: {}}
      always:
        - {name: Judged always, ping: {}}
    - {name: Listed by a fact that was never set, ping: {}, when: from_block is defined}
    - block: [{name: Skipped in a block, raw: "true", notify: Skipped}]
      rescue: [{name: Listed rescue that never ran, ping: {}}]
    - block: [{name: Judged in a block, assert: {that: true}}]
      rescue: [{name: Judged rescue, ping: {}}]

    - {name: Listed include, include_tasks: included.yml, when: lazy | default('') == 'one'}
    - {name: Listed by an included fact, ping: {}, when: from_include is defined}
    - {name: Look, stat: {path: "{{ root }}/installed"}, register: installed}
    - {name: Judged include, include_tasks: first_run.yml, when: not installed.stat.exists}

    - {name: Changes, debug: {}, changed_when: true, notify: Always}
    - {name: Flush, meta: flush_handlers}
    - {name: Judged exit, meta: end_host, when: installed.stat.exists}
    - {name: Judged after an exit, ping: {}}
- hosts: all
  gather_facts: false
  tasks:
    - {name: Listed exit, meta: end_play, when: lazy_too | default('') != 'one', vars: {lazy_too: "{{ out.stdout }}"}}
    - {name: Listed after an exit, ping: {}}
