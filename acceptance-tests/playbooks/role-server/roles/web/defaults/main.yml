web_sites:
  - {name: shop, port: 8081}
  - {name: blog, port: 8082}
  - {name: docs, port: 8083}
web_workers: "{{ ansible_facts['processor_vcpus'] }}"
