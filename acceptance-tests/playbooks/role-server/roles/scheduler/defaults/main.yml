scheduler_jobs:
  - {name: rotate, hour: "1", job: /usr/bin/true rotate}
  - {name: report, hour: "2", job: /usr/bin/true report}
scheduler_mailto: root
