- name: Switch a host to a release, restart it, and wait until it is ready
  hosts: all
  gather_facts: false
  tasks:
    - when: inventory_hostname in driftgate_hosts
      block:
        - name: Switch
          when: driftgate_release is truthy
          driftgate_release:
            step: switch
            root: "{{ driftgate_root }}"
            release: "{{ driftgate_release }}"
            instead_of: "{{ driftgate_instead_of }}"

        - name: Restart
          when: driftgate_restart is truthy and not driftgate_as_root
          ansible.builtin.command:
            argv: "{{ driftgate_restart }}"
            chdir: "{{ (driftgate_root ~ '/current') if driftgate_root else omit }}"
            expand_argument_vars: false

        - name: Restart the unit
          when: driftgate_as_root
          become: true
          ansible.builtin.command:
            argv: "{{ driftgate_restart }}"
            expand_argument_vars: false

        - name: Wait until it is ready
          when: driftgate_ready is truthy
          driftgate_release:
            step: wait
            url: "{{ driftgate_ready }}"
            seconds: "{{ driftgate_patience }}"
