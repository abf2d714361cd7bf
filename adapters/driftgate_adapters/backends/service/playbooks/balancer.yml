- name: Look at the hosts' servers in the load balancers, or change them
  hosts: all
  gather_facts: false
  vars:
    driftgate_matched: "{{ query('ansible.builtin.inventory_hostnames', *driftgate_balancers) }}"
  tasks:
    - when: driftgate_hosts is none or inventory_hostname in driftgate_hosts
      block:
        - name: Find the load balancers
          loop: "{{ driftgate_balancers | reject('match', '[!&]') | list }}"
          when: query('ansible.builtin.inventory_hostnames', item) | length == 0
          ansible.builtin.fail:
            msg: "“{{ item }}” matches no host. Check balancer.hosts and the inventory."

        - name: List the load balancers
          ansible.builtin.debug:
            msg: "{{ driftgate_matched | join('\n') }}"

        - name: Ask HAProxy
          loop: "{{ driftgate_matched }}"
          delegate_to: "{{ item }}"
          become: "{{ driftgate_become or omit }}"
          driftgate_haproxy:
            step: "{{ driftgate_steps[item] | default('look') }}"
            socket: "{{ driftgate_socket }}"
            backend: "{{ driftgate_backend }}"
            server: "{{ driftgate_server }}"
            seconds: "{{ driftgate_seconds }}"
            insist: "{{ driftgate_insist }}"
