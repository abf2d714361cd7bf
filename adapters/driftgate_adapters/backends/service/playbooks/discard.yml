- name: Remove releases that failed, or are no longer kept
  hosts: all
  gather_facts: false
  tasks:
    - name: Discard
      when: inventory_hostname in driftgate_hosts
      driftgate_release:
        step: discard
        root: "{{ driftgate_root }}"
        names: "{{ driftgate_names[inventory_hostname] }}"
