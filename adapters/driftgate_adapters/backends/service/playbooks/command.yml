- name: Run a command in a release that isn't live yet
  hosts: all
  gather_facts: false
  tasks:
    - name: Run the command
      when: inventory_hostname in driftgate_hosts
      driftgate_release:
        step: command
        root: "{{ driftgate_root }}"
        release: "{{ driftgate_release }}"
        command: "{{ driftgate_command }}"
        env: "{{ driftgate_env }}"
