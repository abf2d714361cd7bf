- name: Remove a release that failed
  hosts: all
  gather_facts: false
  tasks:
    - name: Discard
      when: inventory_hostname in driftgate_hosts
      driftgate_release:
        step: discard
        root: "{{ driftgate_root }}"
        release: "{{ driftgate_release }}"
