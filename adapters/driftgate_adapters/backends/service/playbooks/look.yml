- name: See which releases each host has
  hosts: all
  gather_facts: false
  tasks:
    - name: Look
      driftgate_release:
        step: look
        root: "{{ driftgate_root }}"
        echo:
          restart: "{{ driftgate_restart }}"
          ready: "{{ driftgate_ready }}"
          ready_command: "{{ driftgate_ready_command }}"
          host_build: "{{ driftgate_host_build }}"
          pre_deploy: "{{ driftgate_pre_deploy }}"
