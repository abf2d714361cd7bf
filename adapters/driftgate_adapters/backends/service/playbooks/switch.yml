- name: Switch a host to a release, restart it, and wait until it is ready
  hosts: all
  gather_facts: false
  tasks:
    # A unit's restart takes another account, and so a task of its own.
    - name: Switch and restart
      when: inventory_hostname in driftgate_hosts
      driftgate_release:
        step: switch
        root: "{{ driftgate_root }}"
        release: "{{ driftgate_release }}"
        instead_of: "{{ driftgate_instead_of }}"
        restart: "{{ [] if driftgate_as_root else driftgate_restart }}"
        url: "{{ omit if driftgate_as_root else driftgate_ready }}"
        seconds: "{{ driftgate_patience }}"

    - name: Restart the unit
      when: inventory_hostname in driftgate_hosts and driftgate_as_root
      become: true
      driftgate_release:
        step: switch
        restart: "{{ driftgate_restart }}"
        url: "{{ driftgate_ready }}"
        seconds: "{{ driftgate_patience }}"

    - name: Wait until it is ready
      when: inventory_hostname in driftgate_hosts and driftgate_ready_command | length > 0
      driftgate_release:
        step: ready
        root: "{{ driftgate_root }}"
        command: "{{ driftgate_ready_command }}"
        seconds: "{{ driftgate_patience }}"
